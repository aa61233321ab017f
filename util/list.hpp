#pragma once

#include <cstddef>

#include "util/assert.hpp"

namespace weft {

// A base class that lets an object sit on one List per Tag.
template <class Tag = void>
class ListHook {
 public:
  ListHook() = default;
  ListHook(const ListHook&) = delete;
  ListHook& operator=(const ListHook&) = delete;

  bool linked() const noexcept { return next_ != nullptr; }

 private:
  template <class, class>
  friend class List;

  ListHook* next_ = nullptr;
  ListHook* previous_ = nullptr;
};

// An intrusive doubly linked list. It owns nothing and never allocates.
template <class T, class Tag = void>
class List {
  using Hook = ListHook<Tag>;

 public:
  // Reads one element ahead, so the loop's body may remove the element it was given.
  class Iterator {
   public:
    explicit Iterator(Hook* at) noexcept : at_(at), next_(at->next_) {}
    T& operator*() const noexcept { return static_cast<T&>(*at_); }
    Iterator& operator++() noexcept { return *this = Iterator(next_); }
    bool operator!=(const Iterator& other) const noexcept { return at_ != other.at_; }

   private:
    Hook* at_;
    Hook* next_;
  };

  List() noexcept { head_.next_ = head_.previous_ = &head_; }

  bool empty() const noexcept { return head_.next_ == &head_; }
  // This takes linear time.
  size_t count() const noexcept {
    size_t count = 0;
    for (const Hook* at = head_.next_; at != &head_; at = at->next_) ++count;
    return count;
  }
  T& front() noexcept { return static_cast<T&>(*head_.next_); }
  T& back() noexcept { return static_cast<T&>(*head_.previous_); }
  Iterator begin() noexcept { return Iterator(head_.next_); }
  Iterator end() noexcept { return Iterator(&head_); }

  void push_back(T& item) noexcept { link(item, *head_.previous_, head_); }
  void push_front(T& item) noexcept { link(item, head_, *head_.next_); }

  T* pop_front() noexcept {
    if (empty()) return nullptr;
    T& item = front();
    remove(item);
    return &item;
  }

  static void remove(T& item) noexcept {
    Hook& hook = item;
    WEFT_ASSERT(hook.linked(), "removed an element that is on no list");
    hook.previous_->next_ = hook.next_;
    hook.next_->previous_ = hook.previous_;
    hook.next_ = nullptr;
  }

  template <class Predicate>
  T* find(Predicate matches) noexcept {
    for (Hook* at = head_.next_; at != &head_; at = at->next_) {
      if (matches(static_cast<T&>(*at))) return static_cast<T*>(at);
    }
    return nullptr;
  }

 private:
  static void link(Hook& hook, Hook& previous, Hook& next) noexcept {
    WEFT_ASSERT(!hook.linked(), "added an element that is already on a list");
    hook.previous_ = &previous;
    hook.next_ = &next;
    previous.next_ = next.previous_ = &hook;
  }

  Hook head_;
};

}  // namespace weft
