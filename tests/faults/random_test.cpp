// Random operations, stops, kills and faults, checked against the model. WEFT_TEST_SEED fixes every
// choice, though not the scheduling, and WEFT_TEST_ROUNDS is the length. Each round has one stop
// and one kill.

#include "tests/faults/player.hpp"
#include "tests/faults/switchboard.hpp"
#include "util/backoff.hpp"

namespace weft::faults {
namespace {

std::optional<Player> player;  // in each child

class Game {
 public:
  // With ports, each seat is a host with two to four, and in each round one of them fails.
  Game(uint64_t seed, bool has_ports) : random_(seed) {
    if (has_ports) switches_.emplace(), board_->largest = 2 << 20;
    for (size_t seat = 0; seat < kSeats; ++seat) board_->seats[seat].name = fill_seat(seat);
    for (size_t seat = 0; seat < kSeats; ++seat) introduce(seat);
  }

  // Returns the number of operations that were checked.
  size_t play_round() {
    ++board_->round;
    for (size_t seat = 0; seat < kSeats; ++seat) set_going(seat, seat);
    interrupt(*processes_[random_() % kSeats]);
    const size_t victim = random_() % kSeats;
    if (switches_) fail_a_port(victim);
    replace(victim, random_() % kOperationsInRound);
    if (switches_) outlast(Milliseconds(random_() % 3000));
    for (auto& process : processes_) process->finish();
    all_do<&Player::reach_everyone>();
    all_do<&Player::receive_the_rest>();
    all_do<&Player::record_outcomes>();
    if (switches_) switches_->restore_all();
    check_against_model(*board_);
    size_t operations = 0;
    for (const Journal& journal : board_->journals)
      operations += journal.killed ? 0 : +journal.size;
    return operations;
  }

 private:
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  Environment pick_environment(bool faulty) {
    Environment environment{
        pick({"FI_WEFT_CREDITS=32", "FI_WEFT_CREDITS=128"}),
        pick({"FI_WEFT_EAGER_SIZE=256", "FI_WEFT_EAGER_SIZE=8192"}),
        pick({"FI_WEFT_RECEIVE_BUFFERS=64", "FI_WEFT_RECEIVE_BUFFERS=512"}),
        pick({"FI_WEFT_CONNECTIONS=2", "FI_WEFT_CONNECTIONS=", "FI_WEFT_CONNECTIONS="}),
        pick({"FI_WEFT_LOCK=spin", "FI_WEFT_LOCK="})};
    if (!faulty || !on_soft0()) return environment;
    environment.push_back(
        "SOFTVERBS_FAULTS=qp_error=1-6000,post_send=1-6000,post_recv=100-600,reg_mr=4-60,"
        "create_qp=4-16,seed=" +
        std::to_string(random_() | 1));
    return environment;
  }

  // Not one of the victim's, whose replacement has to find its first port up.
  void fail_a_port(size_t victim) {
    const auto host = static_cast<int>(1 + (victim + 1 + random_() % (kSeats - 1)) % kSeats);
    const auto port = static_cast<int>(random_() % 2);
    std::this_thread::sleep_for(std::chrono::microseconds(random_() % 20000));
    switches_->fail(host, port, pick({"down", "down", "cut"}));
  }

  // A first connection needs the first port, so that comes back if a step takes too long.
  void outlast(Milliseconds patience) {
    const bool has_ended = poll_until(Deadline(patience), [this] {
      return std::ranges::all_of(processes_, [](const auto& one) { return one->has_finished(); });
    });
    if (!has_ended) switches_->restore_all();
  }

  Address fill_seat(size_t seat) {
    Board::Seat& place = board_->seats[seat];
    faulty_[seat] = random_() % 4 == 0;
    const Shape shape{.port = place.name.port(),
                      .served = pick({true, false}),
                      .automatic = pick({true, false, false}),
                      .window = kSeats * Player::kStripe,
                      .order = FI_ORDER_RMA_RAW};
    Environment environment = pick_environment(faulty_[seat]);
    if (switches_)
      environment =
          switches_->host(static_cast<int>(seat + 1), {2 + random_() % 3, "25"}, environment);
    processes_[seat] = std::make_unique<Actor>(environment, shape);
    place.address = processes_[seat]->window.address;
    place.key = processes_[seat]->window.key;
    return processes_[seat]->name;
  }

  void introduce(size_t seat) {
    for (const Board::Seat& other : board_->seats) processes_[seat]->index_of(other.name);
  }

  void set_going(size_t seat, size_t number) {
    Journal& journal = board_->journals[number];
    journal.seat = seat;
    journal.faulty = faulty_[seat];
    journal.killed = false;
    journal.size = 0;
    processes_[seat]->start([board = board_, number, seed = random_()](Resident& resident) {
      player.emplace(*resident.node, *board, number, seed).act_at_random();
    });
  }

  void interrupt(const Actor& process) {
    std::this_thread::sleep_for(std::chrono::microseconds(random_() % 1000));
    process.stop();
    std::this_thread::sleep_for(std::chrono::microseconds(random_() % 3000));
    process.resume();
  }

  void replace(size_t seat, size_t after) {
    Journal& journal = board_->journals[seat];
    Actor& victim = *processes_[seat];
    await("the victim acts", [&] { return journal.size >= after || victim.has_finished(); });
    if (victim.has_finished()) victim.finish();
    victim.kill();
    journal.killed = true;
    fill_seat(seat);
    introduce(seat);
    set_going(seat, kSeats);
  }

  template <auto Step>
  void all_do() {
    for (auto& process : processes_) {
      process->start([](Resident& /*resident*/) { ((*player).*Step)(); });
    }
    if (switches_) outlast(Milliseconds(random_() % 3000));
    for (auto& process : processes_) process->finish();
  }

  static Mapping share(size_t size) {
    const Fd file(memfd_create("board", 0), "memfd_create");
    if (ftruncate(file.get(), static_cast<off_t>(size)) != 0) throw_errno(errno, "ftruncate");
    return Mapping(size, file.get());
  }

  std::mt19937_64 random_;
  Mapping memory_ = share(sizeof(Board));
  Board* board_ = new (memory_.data()) Board;
  std::optional<Switchboard> switches_;
  std::array<bool, kSeats> faulty_{};
  std::array<std::unique_ptr<Actor>, kSeats> processes_;
};

void play(bool has_ports, uint64_t usual_rounds) {
  const uint64_t seed = number_or("WEFT_TEST_SEED", std::random_device()());
  const uint64_t rounds = number_or("WEFT_TEST_ROUNDS", usual_rounds);
  INFO("WEFT_TEST_SEED=" << seed);
  size_t operations = 0;
  Game game(seed, has_ports);
  for (uint64_t round = 1; round <= rounds; ++round) {
    CAPTURE(round);
    REQUIRE_NOTHROW(operations += game.play_round());
  }
  printf("seed %lu: %zu operations and %lu kills\n", seed, operations, rounds);
}

}  // namespace

TEST_CASE("random operations, kills and faults agree with the model", "[random]") {
  play(false, 20);
}

TEST_CASE("so they do on hosts whose ports fail", "[random-ports][verbs]") { play(true, 8); }

}  // namespace weft::faults
