// Three charts side by side, in SVG. Sizes are evenly spaced, and values are on a logarithmic axis.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "mgmt/write/entities.hpp"
#include "results.hpp"

namespace weft::tools::bench {
namespace {

constexpr double kChartWidth = 340;
constexpr double kChartHeight = 240;
constexpr double kLeftMargin = 70;
constexpr double kTopMargin = 70;
constexpr double kBottomMargin = 50;
constexpr size_t kMostSizeLabels = 11;

struct Chart {
  const char* title;
  std::function<double(const Row&)> value;
};

// Whole powers of ten that take in every positive value. Empty messages have no bandwidth.
struct Decades {
  Decades(const Chart& chart, const std::vector<Row>& rows) {
    std::vector<double> powers;
    for (const Row& row : rows) {
      if (chart.value(row) > 0) powers.push_back(std::log10(chart.value(row)));
    }
    if (powers.empty()) return;
    lowest = static_cast<int>(std::floor(*std::min_element(powers.begin(), powers.end())));
    highest = static_cast<int>(std::floor(*std::max_element(powers.begin(), powers.end()))) + 1;
  }

  double y_of(double power) const { return kChartHeight * (highest - power) / (highest - lowest); }

  int lowest = 0;
  int highest = 1;
};

double x_of(size_t index, size_t count) {
  return kChartWidth * (static_cast<double>(index) + 0.5) / static_cast<double>(count);
}

void put_label(std::ostream& out, double x, double y, const char* style, const std::string& text) {
  out << fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, style,
                     mgmt::with_entities(text));
}

void put_axes(std::ostream& out, const Decades& decades, const std::vector<Row>& rows) {
  for (int power = decades.lowest; power <= decades.highest; ++power) {
    const double y = decades.y_of(power);
    out << fmt::format("<path d='M0 {:.1f}h{}' stroke='#ddd'/>\n", y, kChartWidth);
    put_label(out, -6, y + 4, "text-anchor='end'", fmt::format("{:g}", std::pow(10, power)));
  }
  const size_t stride = (rows.size() + kMostSizeLabels - 1) / kMostSizeLabels;
  for (size_t i = 0; i < rows.size(); i += stride) {
    put_label(out, x_of(i, rows.size()), kChartHeight + 16, "text-anchor='middle' font-size='10'",
              size_text(rows[i].bytes));
  }
  put_label(out, kChartWidth / 2, kChartHeight + 36, "text-anchor='middle'", "Bytes in a message");
}

void put_chart(std::ostream& out, const Chart& chart, const std::vector<Row>& rows) {
  const Decades decades(chart, rows);
  put_label(out, 0, -14, "font-weight='bold'", chart.title);
  put_axes(out, decades, rows);
  std::string points;
  for (size_t i = 0; i < rows.size(); ++i) {
    const double value = chart.value(rows[i]);
    if (value <= 0) continue;
    const double x = x_of(i, rows.size());
    const double y = decades.y_of(std::log10(value));
    points += fmt::format("{:.1f},{:.1f} ", x, y);
    out << fmt::format(
        "<circle cx='{:.1f}' cy='{:.1f}' r='3' fill='#1f5fa8'><title>{}: {:.4g}</title></circle>\n",
        x, y, size_text(rows[i].bytes), value);
  }
  out << fmt::format("<polyline points='{}' fill='none' stroke='#1f5fa8' stroke-width='2'/>\n",
                     points);
}

}  // namespace

void write_plot(std::ostream& out, const Results& results) {
  const Chart charts[] = {
      {"Latency (microseconds)", &Row::latency_us},
      {"Rate (million messages/s)", [](const Row& row) { return row.messages_per_second / 1e6; }},
      {"Bandwidth (MB/s)", &Row::megabytes_per_second},
  };
  out << fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' font-family='sans-serif' "
      "font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n",
      std::size(charts) * (kLeftMargin + kChartWidth) + 20,
      kTopMargin + kChartHeight + kBottomMargin);
  put_label(out, kLeftMargin, 26, "font-size='16'", results.title());
  double left = kLeftMargin;
  for (const Chart& chart : charts) {
    out << fmt::format("<g transform='translate({} {})'>\n", left, kTopMargin);
    put_chart(out, chart, results.rows);
    out << "</g>\n";
    left += kLeftMargin + kChartWidth;
  }
  out << "</svg>\n";
}

}  // namespace weft::tools::bench
