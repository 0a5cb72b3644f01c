#include "rank_times.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "lockstep/report/format.h"
#include "page_style.h"

namespace lockstep {
namespace {

/// With more ranks than this, most of the bars are collapsed.
constexpr std::size_t kMaxBars = 16;

double percent(double part, double whole) { return whole > 0 ? 100 * part / whole : 0; }

class RankTimes {
 public:
  RankTimes(Html& html, const std::vector<RankTime>& ranks)
      : html_(&html), ranks_(&ranks), totals_(ranks.size()) {
    for (const auto& [name, ignored] : ranks.front().seconds) names_.push_back(name);
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      for (std::size_t i = 0; i < names_.size(); ++i) totals_[rank] += seconds(rank, i);
    }
    longest_ = std::ranges::max(totals_);
  }

  void add_legend() {
    const double all = std::accumulate(totals_.begin(), totals_.end(), 0.0);
    if (ranks_->size() > 1) html_->add(R"(<p class="note">The mean over the ranks:</p>)");
    html_->add(R"(<div class="legend">)");
    for (std::size_t i = 0; i < names_.size(); ++i) {
      double sum = 0;
      for (std::size_t rank = 0; rank < ranks_->size(); ++rank) sum += seconds(rank, i);
      html_->add(R"(<div><i class="a{}"></i><span>{}</span><small>{}</small><b>{:.1f}%</b></div>)",
                 i % kActivityColours, names_[i],
                 format_duration(sum / static_cast<double>(ranks_->size())), percent(sum, all));
    }
    html_->add("</div>\n");
  }

  void add_bars() {
    const bool collapsed = ranks_->size() > kMaxBars;
    if (collapsed) {
      html_->add(R"(<p class="note">Rank 0, and the ranks with the most or the least of an )"
                 R"(activity:</p><div id="outliers">)");
      for (const std::size_t rank : outliers()) add_bar(rank);
      html_->add(R"(</div><details><summary>All {}</summary><div class="scroll">)",
                 format_count(std::ssize(*ranks_), "rank"));
    }
    for (std::size_t rank = 0; rank < ranks_->size(); ++rank) add_bar(rank);
    if (collapsed) html_->add("</div></details>");
  }

  void add_table() {
    html_->add(R"(<details><summary>Seconds by rank</summary><div class="scroll"><table>)"
               "<thead><tr><th>rank</th>");
    for (const std::string& name : names_) html_->add("<th>{}</th>", name);
    html_->add("</tr></thead><tbody>");
    for (std::size_t rank = 0; rank < ranks_->size(); ++rank) {
      html_->add("<tr><th>{}</th>", rank);
      for (std::size_t i = 0; i < names_.size(); ++i)
        html_->add("<td>{:.2f}</td>", seconds(rank, i));
      html_->add("</tr>\n");
    }
    html_->add("</tbody></table></div></details>");
  }

 private:
  [[nodiscard]] double seconds(std::size_t rank, std::size_t activity) const {
    const Figures& figures = (*ranks_)[rank].seconds;
    const double value = activity < figures.size() ? figures[activity].second : 0;
    return std::isfinite(value) && value > 0 ? value : 0;
  }

  /// A slow rank is among these: it computes the longest and waits the least.
  [[nodiscard]] std::set<std::size_t> outliers() const {
    std::set<std::size_t> chosen = {0};
    for (std::size_t i = 0; i < names_.size(); ++i) {
      std::size_t least = 0;
      std::size_t most = 0;
      for (std::size_t rank = 1; rank < ranks_->size(); ++rank) {
        if (seconds(rank, i) < seconds(least, i)) least = rank;
        if (seconds(rank, i) > seconds(most, i)) most = rank;
      }
      chosen.insert({least, most});
    }
    return chosen;
  }

  void add_bar(std::size_t rank) {
    html_->add(R"(<div class="rank"><p><b>Rank {}</b><small>{}</small><span>{}</span></p>)"
               R"(<div class="bar">)",
               rank, (*ranks_)[rank].place, format_duration(totals_[rank]));
    for (std::size_t i = 0; i < names_.size(); ++i) {
      const double own = seconds(rank, i);
      if (own == 0) continue;
      const double width = percent(own, longest_);
      html_->add(R"(<span class="a{}" style="width:{:.2f}%" title="{}: {}">)", i % kActivityColours,
                 width, names_[i], format_duration(own));
      // A narrower part has no room for its percentage on a phone.
      if (width >= 9) html_->add("{:.0f}%", percent(own, totals_[rank]));
      html_->add("</span>");
    }
    html_->add("</div></div>\n");
  }

  Html* html_;
  const std::vector<RankTime>* ranks_;
  std::vector<std::string> names_;
  std::vector<double> totals_;
  double longest_;
};

}  // namespace

void add_rank_times(Html& html, const std::vector<RankTime>& ranks) {
  if (ranks.empty()) return;
  html.add(R"(<section id="time"><h2>Where the time went</h2>)");
  RankTimes times(html, ranks);
  times.add_legend();
  times.add_bars();
  times.add_table();
  html.add("</section>\n");
}

}  // namespace lockstep
