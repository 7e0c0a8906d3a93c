#include <cstdlib>

#include "search/cost/roofline.h"
#include "search/records/queries.h"
#include "tests/cli/cli.h"

namespace tilewright {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

const std::string kMarkup = R"(</title></pre><script>document.title='x'</script><img src="x">&lt;)";

/// Opens the page at a desk's width and at a phone's, and writes down what the browser made of it.
constexpr const char* kInspector = R"(<!DOCTYPE html>
<iframe src="page.html" width="1200"></iframe><iframe src="page.html" width="380"></iframe>
<script>
onload = () => {
  const seen = [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => {
    const all = (selector) => [...page.querySelectorAll(selector)];
    const texts = (selector) => all(selector).map((element) => element.textContent);
    all("details").forEach((details) => details.open = true);
    const strays = all("svg circle, svg path").filter((mark) => {
      const inner = mark.getBoundingClientRect();
      const outer = mark.ownerSVGElement.getBoundingClientRect();
      return inner.width + inner.height == 0 || inner.left < outer.left ||
             inner.right > outer.right || inner.top < outer.top || inner.bottom > outer.bottom;
    });
    return {
      active: all("script, img, link, iframe, [src]").length,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      strays: strays.map((mark) => mark.outerHTML),
      dead_links: all("a").filter((a) => !page.querySelector(a.getAttribute("href"))).length,
      cards: texts("section:not([id]) h2"),
      row: texts(".summary tr:nth-child(2) td"),
      bars: all("#w1 .bars i").map((bar) => bar.getBoundingClientRect().width),
      trials: all("#w1 .trial").length,
      failures: all("#w1 path.failed").length,
      points: texts(".point text"),
      rejections: texts("#w1 .rejections td"),
      listings: texts("pre"),
    };
  });
  document.body.textContent = "SEEN" + encodeURIComponent(JSON.stringify(seen)) + "SEEN";
};
</script>)";

std::string without_percent_codes(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); i += text[i] == '%' ? 3 : 1) {
    plain += text[i] == '%'
                 ? static_cast<char>(std::stoi(std::string(text.substr(i + 1, 2)), nullptr, 16))
                 : text[i];
  }
  return plain;
}

/// With a matmul that has been benched, and a program that was never right. Every text that a user
/// can choose is markup.
class CliReport : public Cli {
 protected:
  void SetUp() override {
    Target target = architecture("sm_90").value();
    target.card = kMarkup;
    Store store(folder.path() / "tilewright.db");
    const Workload matmul = parse("matmul m=64 n=64 k=64");
    const Candidate candidate = make_candidate(reference_schedule(matmul, target));
    source = candidate.source;
    const Subject subject = subject_of(matmul, target);
    for (const double microseconds : {9.0, 500.0, 4.5}) {
      store.add(subject, trial_of(candidate, {Status::kRight, "", Timing{microseconds, 0}}));
    }
    store.add(subject, trial_of(candidate, {Status::kWrong}));
    for (const char* reason : {"3 slots are too many", "4 slots are too many", kMarkup.c_str()}) {
      store.add_search(subject, {1, 10, "", peaks_of(matmul, target), {{reason, 2}}});
    }
    const Baseline::Rival rival{source_hash(candidate), 4};
    store.set_baseline(subject, {Baseline::Kind::kDefaultSchedule, "", "", {8, 0}, rival});
    store.set_baseline(subject, {Baseline::Kind::kVendor, "", kMarkup, {5, 0}, rival});

    const Workload program =
        parse("# " + kMarkup + "\ninput X: f16[8]\noutput Y: f16[i: 8] = X[i]\n");
    store.add(subject_of(program, target), {.status = Status::kFaulted, .message = kMarkup});
    store.set_label(subject_of(program, target), {kMarkup});
  }

  std::string source;
};

TEST_F(CliReport, GivesTheTimesOfOneRaceAndChangesNoRecord) {
  const std::string before = folder.read("tilewright.db");
  const auto objects = objects_of("report --to page.html");
  EXPECT_EQ(objects.at(0)["best_us"], 4);
  EXPECT_EQ(objects.at(0)["default_us"], 8);
  EXPECT_EQ(objects.at(0)["speedup"], 1.25);
  EXPECT_TRUE(objects.at(1)["best_us"].is_null());
  EXPECT_THAT(folder.read("page.html"), AllOf(HasSubstr("1.25×"), Not(HasSubstr("<script"))));
  EXPECT_TRUE(folder.read("tilewright.db") == before);
  EXPECT_THAT(folder.names(), ElementsAre("page.html", "tilewright.db"));
}

TEST_F(CliReport, WeighsItsMeansByCount) {
  Store store(folder.path() / "tilewright.db");
  const Subject first = store.subjects().front();
  Target target = architecture("sm_90").value();
  target.card = first.card;
  const Workload large = parse("matmul m=4096 n=4096 k=4096");
  const Subject second = subject_of(large, target);
  store.add(second, trial_of(make_candidate(reference_schedule(large, target)),
                             {Status::kRight, "", Timing{200, 0}}));
  store.set_baseline(second, {Baseline::Kind::kVendor, "", "cuBLAS", {160, 0}});
  store.set_label(first, {"", 3});
  EXPECT_EQ(objects_of("report --to page.html").at(0)["count"], 3);
  // (3 * 5 + 160) / (3 * 4 + 200), and (1.25^3 * 0.8)^(1 / 4).
  EXPECT_THAT(folder.read("page.html"),
              HasSubstr("0.83×</b>over the vendor, in the total time of 4 calls; their geometric "
                        "mean is 1.12×"));
  EXPECT_THAT(output_of("list"), AllOf(HasSubstr("5.461 GB/s"), HasSubstr("687.2 TFLOP/s")));
}

TEST_F(CliReport, RefusesWhatItCannotReadOrWrite) {
  expect_bad_input("report", "--to is required");
  expect_bad_input("report --to page.html --db missing.db", "there is no database missing.db");
  expect_bad_input("report --to no/page.html", "cannot write no/page.html");
  expect_bad_input("report --to tilewright.db", "would replace the database");
}

TEST_F(CliReport, ShowsInABrowserWithTextAsText) {
  if (std::system("command -v chromium >/dev/null") != 0) GTEST_SKIP() << "no chromium";
  output_of("report --to page.html");
  folder.write("inspector.html", kInspector);
  setenv("TILEWRIGHT_TEST_FOLDER", folder.path().c_str(), 1);
  // Its sandbox does not start as root. No name resolves, so it reaches nothing but these files.
  ASSERT_EQ(std::system("cd \"$TILEWRIGHT_TEST_FOLDER\" && HOME=$PWD chromium --headless "
                        "--no-sandbox --disable-gpu --disable-background-networking "
                        "--no-proxy-server --host-resolver-rules='MAP * ~NOTFOUND' "
                        "--allow-file-access-from-files --dump-dom inspector.html >dom 2>log"),
            0)
      << folder.read("log");
  const std::string dom = folder.read("dom");
  const size_t start = dom.rfind("<body>SEEN");
  ASSERT_NE(start, std::string::npos) << folder.read("log");
  const size_t first = dom.find("SEEN", start) + 4;
  const auto widths =
      nlohmann::json::parse(without_percent_codes(dom.substr(first, dom.rfind("SEEN") - first)));

  ASSERT_EQ(widths.size(), 2);
  for (const nlohmann::json& seen : widths) {
    const auto texts = [&](const char* key) { return seen[key].get<std::vector<std::string>>(); };
    for (const char* fault : {"active", "overflow", "dead_links"})
      EXPECT_EQ(seen[fault], 0) << fault;
    EXPECT_THAT(texts("strays"), testing::IsEmpty());
    EXPECT_THAT(texts("cards"), ElementsAre(kMarkup + " (sm_90)"));
    EXPECT_THAT(texts("row"), ElementsAre("1", HasSubstr("m=64"), "1", "4.000 µs", "6.144 GB/s",
                                          "8.000 µs", "5.000 µs", "2.00×", "1.25×", "0%"));
    const auto bars = seen["bars"].get<std::vector<double>>();
    EXPECT_NEAR(bars.at(0) / bars.at(1), 0.5, 0.01);
    EXPECT_EQ(seen["trials"], 3);
    EXPECT_EQ(seen["failures"], 1);
    EXPECT_THAT(texts("points"), ElementsAre("1"));
    EXPECT_THAT(texts("rejections"), ElementsAre("4", "3 slots are too many", "2", kMarkup));
    EXPECT_THAT(texts("listings"), AllOf(Contains(source), Contains(HasSubstr("get_loops(")),
                                         Contains(HasSubstr(kMarkup))));
  }
}

}  // namespace
}  // namespace tilewright
