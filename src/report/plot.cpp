#include "plot.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "lockstep/report/format.h"

namespace lockstep {
namespace {

/// Keeps a rounding error from adding or dropping a tick at the end of an axis.
constexpr double kEpsilon = 1e-6;

/// Rounds `least` up to 1, 2 or 5 times a power of ten.
double round_spacing(double least) {
  const double power = std::pow(10.0, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least) return factor * power;
  }
  return 10 * power;
}

/// "0.25", "150k", "2e-5". The unit is chosen for `size`, so that an axis has only one.
std::string tick_label(double value, double size) {
  if (value == 0) return "0";
  if (size < 0.01 || size >= 1e12) {
    const std::string text = fmt::format("{:.7e}", value);
    const std::size_t mark = text.find('e');
    return fmt::format("{}e{}", std::stod(text.substr(0, mark)), std::stoi(text.substr(mark + 1)));
  }
  if (size >= 1e9) return fmt::format("{:.8g}G", value / 1e9);
  if (size >= 1e6) return fmt::format("{:.8g}M", value / 1e6);
  return size >= 1e4 ? fmt::format("{:.8g}k", value / 1e3) : fmt::format("{:.8g}", value);
}

struct Axis {
  double low = 0, high = 1;
  bool logarithmic = false;
  std::vector<std::pair<double, std::string>> ticks;

  [[nodiscard]] double percent(double value) const {
    const auto scaled = [this](double x) { return logarithmic ? std::log10(x) : x; };
    return std::clamp(100 * (scaled(value) - scaled(low)) / (scaled(high) - scaled(low)), 0., 100.);
  }
};

Axis linear_axis(double low, double high, double spacing) {
  Axis axis = {low, high};
  const auto last = std::llround(std::floor((high / spacing) + kEpsilon));
  for (auto i = std::llround(std::ceil((low / spacing) - kEpsilon)); i <= last; ++i) {
    const double value = static_cast<double>(i) * spacing;
    axis.ticks.emplace_back(value, tick_label(value, std::max(-low, high)));
  }
  return axis;
}

Axis logarithmic_axis(double low, double high) {
  Axis axis = {low / 1.2, high * 1.2, true};
  const int first = static_cast<int>(std::floor(std::log10(axis.low)));
  const int last = static_cast<int>(std::floor(std::log10(axis.high)));
  const bool few_decades = high / low < 1000;
  for (int power = first; power <= last; power += 1 + ((last - first) / 6)) {
    for (const double factor : {1, 3}) {
      const double value = factor * std::pow(10.0, power);
      if (value >= axis.low && value <= axis.high && (factor == 1 || few_decades))
        axis.ticks.emplace_back(value, tick_label(value, value));
    }
  }
  return axis;
}

Axis value_axis(const Bucket& values, bool from_zero) {
  if (values.finite == 0) return {};
  double low = from_zero ? std::min(values.low.value, 0.0) : values.low.value;
  double high = values.high.value;
  // One spike, or an untrained model's perplexity, would flatten all the rest.
  if (low > 1e-290 && high > 30 * low) return logarithmic_axis(low, high);
  if (const double size = std::max(-low, high); size < 1e-290) {
    low = 0;
    high = 1;
  } else if (high - low < 1e-4 * size) {
    low -= size / 100;
    high += size / 100;
  }
  const double spacing = round_spacing((high - low) / 5.5);
  return linear_axis(std::floor((low / spacing) + kEpsilon) * spacing,
                     std::ceil((high / spacing) - kEpsilon) * spacing, spacing);
}

/// Labels and dots are placed in percent and lines in a stretched box, so only the lines scale.
class Canvas {
 public:
  Canvas(Html& html, Axis steps, Axis values)
      : html_(&html), steps_(std::move(steps)), values_(std::move(values)) {}

  void draw_axes() {
    for (const auto& [value, label] : values_.ticks) {
      html_->add(R"(<line class="grid" x2="100%" y1="{0:.2f}%" y2="{0:.2f}%"/>)"
                 R"(<text class="y" x="-8" y="{0:.2f}%" dy="4">{1}</text>)",
                 y(value), label);
    }
    html_->add(R"(<line class="axis" x2="100%" y1="100%" y2="100%"/>)");
    for (const auto& [step, label] : steps_.ticks) {
      html_->add(R"(<line class="axis" x1="{0:.2f}%" x2="{0:.2f}%" y1="100%" y2="102.5%"/>)"
                 R"(<text class="x" x="{0:.2f}%" y="100%" dy="20">{1}</text>)",
                 x(step), label);
    }
    html_->add(R"(<text class="unit" x="50%" y="100%" dy="36">step</text>)");
  }

  void mark_best_step(std::int64_t step, bool labelled) {
    const double at = x(static_cast<double>(step));
    html_->add(R"(<line class="best" x1="{0:.2f}%" x2="{0:.2f}%" y2="100%"/>)", at);
    if (!labelled) return;
    const char* anchor = at < 25 ? "start" : "middle";
    html_->add(R"(<text class="best" x="{:.2f}%" y="-9" text-anchor="{}">best: step {}</text>)", at,
               at > 75 ? "end" : anchor, format_count(step));
  }

  void draw(const Line& line) {
    const Curve& curve = *line.curve;
    html_->add(R"(<g class="{}" data-key="{}">)", line.style(), line.key);
    html_->add(R"(<svg viewBox="0 0 10000 10000" preserveAspectRatio="none">)");
    if (curve.rows_per_bucket() > 1) draw_path(curve, /*extremes=*/true);
    draw_path(curve, /*extremes=*/false);
    html_->add("</svg>");
    const std::size_t max_dots = line.is_validation() ? 40 : 10;
    for (const Bucket& bucket : curve.buckets()) {
      if (bucket.gap) {
        html_->add(R"(<line class="gap" x1="{0:.2f}%" x2="{0:.2f}%" y1="94%" y2="100%"/>)",
                   x(*bucket.gap));
      } else if (curve.buckets().size() <= max_dots) {
        draw_dot(bucket.low, "dot", 3);
      }
    }
    if (line.is_validation() && curve.best && std::isfinite(curve.best->value))
      draw_dot(*curve.best, "best", 6);
    html_->add("</g>");
  }

 private:
  [[nodiscard]] double x(double step) const { return steps_.percent(step); }
  [[nodiscard]] double y(double value) const { return 100 - values_.percent(value); }

  void draw_path(const Curve& curve, bool extremes) {
    html_->add(R"(<path class="{}" d=")", extremes ? "extremes" : "curve");
    bool joined = false;
    const auto go_to = [&](Point point) {
      // `h0` makes a point between two gaps visible.
      html_->add("{}{:.0f} {:.0f}{}", joined ? "L" : "M", 100 * x(point.step), 100 * y(point.value),
                 joined ? "" : "h0");
      joined = true;
    };
    for (const Bucket& bucket : curve.buckets()) {
      if (bucket.finite == 0) {
        joined = false;
      } else if (extremes) {
        const bool rises = bucket.low.step < bucket.high.step;
        go_to(rises ? bucket.low : bucket.high);
        go_to(rises ? bucket.high : bucket.low);
      } else {
        go_to(bucket.mean());
      }
    }
    html_->add(R"("/>)");
  }

  void draw_dot(Point point, const char* kind, int radius) {
    html_->add(R"(<circle class="{}" cx="{:.2f}%" cy="{:.2f}%" r="{}">)"
               "<title>step {}: {}</title></circle>",
               kind, x(point.step), y(point.value), radius, format_count(std::llround(point.step)),
               format_metric(point.value));
  }

  Html* html_;
  Axis steps_, values_;
};

void add_caption(Html& html, const Plot& plot) {
  html.add("<figcaption><h3>{}</h3><div>", plot.title);
  for (const Line& line : plot.lines) {
    const std::string kind = plot.lines.size() > 1 ? line.kind() : "latest";
    html.add(R"(<span class="{}"><i></i>{} <b>{}</b></span>)", line.style(),
             line.run.empty() ? kind : line.run, format_metric(line.curve->last().value));
  }
  html.add("</div></figcaption>");
}

void add_notes(Html& html, const Plot& plot, const Bucket& values, bool logarithmic) {
  html.add(R"(<p class="note">)");
  if (plot.selects_best) html.add("Selects the best model. ");
  if (logarithmic) html.add("Logarithmic axis. ");
  std::int64_t merged = 1;
  for (const Line& line : plot.lines) merged = std::max(merged, line.curve->rows_per_bucket());
  if (merged > 1)
    html.add("Each point is the mean of {}; the pale line shows their range. ",
             format_count(merged, "row"));
  if (values.gap)
    html.add("Red marks: {} undefined or infinite.",
             format_count(values.rows - values.finite, "value"));
  html.add("</p>");
}

}  // namespace

void add_plot(Html& html, const Plot& plot, const Timeline& timeline) {
  Bucket values;
  for (const Line& line : plot.lines) values.merge(line.curve->whole());
  const Axis axis = value_axis(values, plot.from_zero);
  const double steps = std::max(timeline.last_step, 1.0);
  std::size_t longest_label = 5;
  for (const auto& tick : axis.ticks) longest_label = std::max(longest_label, tick.second.size());

  html.add("<figure{}>", plot.wide ? " class=wide" : "");
  add_caption(html, plot);
  html.add(
      R"(<div class="frame" style="padding-left:{}px"><svg role="img" aria-label="{} by step">)",
      8 + (7 * longest_label), plot.title);
  Canvas canvas(html, linear_axis(0, steps, std::max(round_spacing(steps / 5.5), 1.0)), axis);
  canvas.draw_axes();
  if (timeline.best_step)
    canvas.mark_best_step(*timeline.best_step, plot.wide || plot.selects_best);
  for (const Line& line : plot.lines) canvas.draw(line);
  html.add("</svg></div>");
  add_notes(html, plot, values, axis.logarithmic);
  html.add("</figure>\n");
}

}  // namespace lockstep
