// Files of format version 1, which every later version must open and replay.

#include <set>

#include "schedule/primitives.h"
#include "search/records/queries.h"
#include "tests/cli/cli.h"
#include "tests/support/source_tree.h"

namespace tilewright {
namespace {

using testing::HasSubstr;
using testing::IsSupersetOf;

/// Such as "conv2d on a GPU".
std::string kind_of(const nlohmann::json& object) {
  const std::string text = object["workload"];
  const bool is_ranged = text.find("..") != std::string::npos;
  const bool is_on_cpu = architecture(object["target"].get<std::string>()).value().is_cpu();
  return fmt::format("{} on a {}", is_ranged ? "range" : object.value("op", "program"),
                     is_on_cpu ? "CPU" : "GPU");
}

class Format1 : public Cli {
 protected:
  Format1() {
    for (const char* name : {"records.db", "records.jsonl", "tuned.db", "tuned.jsonl"}) {
      folder.write(name, read_bytes(fixtures / name));
    }
  }

  std::vector<SavedTrace> traces() const {
    std::vector<SavedTrace> all;
    for (const auto& file : std::filesystem::directory_iterator(fixtures / "traces")) {
      all.push_back(parse_trace(read_bytes(file.path())));
    }
    return all;
  }

  /// Gives the audit's lines.
  std::vector<nlohmann::json> expect_every_kind_right(const std::string& database) const {
    const auto audit = objects_of("replay --simulate --db " + database);
    std::set<std::string> kinds;
    for (const auto& object : audit) {
      EXPECT_EQ(object["status"], "right") << object;
      kinds.insert(kind_of(object));
    }
    for (const std::string kind : {"matmul", "conv2d", "program", "range", "scatter", "argwhere"}) {
      EXPECT_THAT(kinds, IsSupersetOf({kind + " on a GPU", kind + " on a CPU"}));
    }
    return audit;
  }

  std::filesystem::path fixtures = in_source_tree("tests/fixtures/format1");
};

TEST_F(Format1, TheDatabasesWinnersAreRight) { expect_every_kind_right("records.db"); }

TEST_F(Format1, TheDatabasesWorkloadsStillFindTheirRecords) {
  const Store store(folder.path() / "records.db");
  for (const Subject& subject : store.subjects()) {
    Target target = architecture(subject.architecture).value();
    target.card = subject.card;
    EXPECT_FALSE(best_pieces(design_space(workload_of(subject), target), store).empty())
        << subject.workload;
  }
  output_of("report --db records.db --to page.html");
  EXPECT_THAT(folder.read("page.html"), testing::Not(HasSubstr("does not build")));
}

TEST_F(Format1, TheLinesHoldWhatTheDatabaseDoes) {
  output_of("db import records.jsonl");
  EXPECT_EQ(output_of("list --json"), output_of("list --json --db records.db"));
  EXPECT_THAT(output_of("db import records.jsonl --db records.db"), HasSubstr("added 0 trials"));
}

TEST_F(Format1, NoMemberOfAnyRecordIsLostByOpeningImportingOrMerging) {
  for (const std::string name : {"records", "tuned"}) {
    std::filesystem::permissions(folder.path() / (name + ".db"), std::filesystem::perms{0444});
    output_of(fmt::format("db import {0}.jsonl --db {0}_imported.db", name));
    output_of(fmt::format("db merge {0}.db --db {0}_merged.db", name));
    for (const char* copy : {"", "_imported", "_merged"}) {
      const auto now = objects_of(fmt::format("db export --db {}{}.db", name, copy));
      std::istringstream lines(folder.read(name + ".jsonl"));
      size_t count = 0;
      for (std::string line; std::getline(lines, line); ++count) {
        // Later versions may add members.
        for (const auto& change :
             nlohmann::json::diff(nlohmann::json::parse(line), now.at(count))) {
          EXPECT_EQ(change["op"], "add") << name << copy << ", line " << count + 1 << change;
        }
      }
      EXPECT_EQ(now.size(), count);
    }
    EXPECT_TRUE(folder.read(name + ".db") == read_bytes(fixtures / (name + ".db")));
  }
}

TEST_F(Format1, WinnersWithUnsealedCodeRunOnThisCpuAndTuningGoesOn) {
  const std::string rest = " dtype=f32 --target portable --db tuned.db";
  const std::string fixed = " matmul m=24 n=16 k=8 epilogue=bias" + rest;
  for (const std::string& words : {fixed, " matmul m=1..8 n=8 k=8" + rest}) {
    const auto object = objects_of("run" + words).at(0);
    EXPECT_THAT(object["origin"], testing::AnyOf("tuned", "other_card"));
    EXPECT_EQ(object["checked"], true);
  }
  EXPECT_EQ(objects_of("tune --trials 1" + fixed).at(0)["failed"], 0);
  EXPECT_THAT(output_of("db import tuned.jsonl --db tuned.db"), HasSubstr("added 0 trials"));
}

TEST_F(Format1, TheTracesAreRightAndGiveTheSameSourceInANewProcess) {
  Store store(folder.path() / "traces.db");
  int number = 0;
  for (const SavedTrace& saved : traces()) {
    Subject subject = subject_of(saved.workload, saved.target);
    subject.card = std::to_string(++number);  // So that each is a winner.
    store.add(subject, trial_of(make_candidate(replay(saved.steps, saved.workload, saved.target)),
                                {Status::kRight, "", Timing{1, 0}}));
  }
  for (const auto& object : expect_every_kind_right("traces.db")) {
    EXPECT_EQ(object["same_source"], true) << object;
  }
}

TEST_F(Format1, TheTracesHaveEveryPrimitive) {
  std::set<std::string> used;
  for (const SavedTrace& saved : traces()) {
    for (const Step& step : saved.steps) used.insert(step.primitive);
  }
  for (const Primitive* primitive : kPrimitives) {
    EXPECT_TRUE(used.contains(std::string(primitive->name)))
        << "add a trace that has " << primitive->name << " to " << fixtures;
  }
}

}  // namespace
}  // namespace tilewright
