#include "search/measure/protocol.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <future>

#include "ir/kernel_print.h"
#include "runtime/arguments.h"
#include "runtime/device_tensor.h"
#include "tests/runtime/hand_plan.h"
#include "tests/support/kernel_builder.h"

namespace tilewright::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

class Channels : public testing::Test {
 protected:
  void SetUp() override {
    std::array<int, 2> ends{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    near.emplace(ends[0]);
    far.emplace(ends[1]);
  }
  void write_raw(std::string_view bytes) {
    ASSERT_EQ(write(far->socket(), bytes.data(), bytes.size()), std::ssize(bytes));
  }

  std::optional<Channel> near;
  std::optional<Channel> far;
};

TEST_F(Channels, CarryAnyBytesInOrder) {
  const std::string first = "3:a,\0b"s + std::string(3'000'000, ',');
  std::future<void> sent = std::async(std::launch::async, [&] {
    far->send(first);
    far->send("");
  });
  EXPECT_TRUE(near->receive() == first);
  EXPECT_EQ(near->receive(), "");
  sent.get();
}

TEST_F(Channels, TimeOutOnHalfAMessageAndKeepIt) {
  write_raw("5:re");
  EXPECT_THAT([&] { near->receive(Seconds(0.01)); }, throws_with<Timeout>("within 0.01 s"));
  write_raw("ady,");
  EXPECT_EQ(near->receive(), "ready");
}

TEST_F(Channels, RefuseWhatIsNoMessage) {
  write_raw("Segmentation fault\n");
  EXPECT_THAT([&] { near->receive(); }, throws_with<ChannelError>("no message"));
}

TEST_F(Channels, ReportALostPeerWithoutASignal) {
  far.reset();
  EXPECT_THAT([&] { near->send("1"); }, throws_with<ChannelError>("closed"));
  EXPECT_THAT([&] { near->receive(); }, throws_with<ChannelError>("closed"));
}

template <typename Kind>
Kind after_its_journey(const Kind& request, const std::vector<int64_t>& sizes) {
  return std::get<Kind>(protocol::decode_request(protocol::encode(request, sizes)));
}

protocol::Setup setup_with_a_tensor_map() {
  kir::Plan plan = doubling_plan();
  const kir::Global& y = plan.globals[1];
  plan.kernels[1].maps = {std::make_shared<const kir::TensorMapInfo>(
      kir::TensorMapInfo{"map", y.memory, y.shape, y.strides, {2, 8}, 32})};
  plan.kernels[1].shared_bytes = 4096;
  plan.kernels[1].dependent_launch = true;
  return {"some\ntext",
          {37},
          {plan, {.image = "\177ELF\0\n"s, .ptx = "ptx", .arch = 90}},
          {"", "a b.npy"}};
}

TEST(Protocol, APlanArrivesWithAllThatALaunchNeeds) {
  const auto [workload, sizes, entry, files] = after_its_journey(setup_with_a_tensor_map(), {37});
  EXPECT_THAT(files, testing::ElementsAre("", "a b.npy"));
  EXPECT_EQ(workload, "some\ntext");
  EXPECT_EQ(entry.binary.image, "\177ELF\0\n"s);
  EXPECT_EQ(entry.binary.arch, 90);

  const kir::Plan& plan = entry.plan;
  EXPECT_THAT([&] { check_sizes(plan, std::array{36L}); }, throws_with<InputError>("37..37"));
  const Placement y = Placement::of(plan, BufferRole::kOutput, sizes).at(0);
  EXPECT_EQ(std::tie(y.name, y.type), std::tuple("Y", DType::kF32));
  EXPECT_THAT(y.shape, ElementsAre(37, 6));
  EXPECT_THAT(y.strides, ElementsAre(8, 1));
  EXPECT_EQ(plan.globals[0].alignment, 16);
  EXPECT_EQ(workspace_bytes(plan), 1024);

  const kir::Kernel& kernel = plan.kernels.at(1);
  EXPECT_EQ(std::tuple(kernel.name, kernel.ctas.as_int(), kernel.threads, kernel.shared_bytes,
                       kernel.dependent_launch),
            std::tuple("spread", 37, 6, 4096, true));
  EXPECT_THAT(kernel.globals, ElementsAre(plan.globals[2].memory, plan.globals[1].memory));
  const kir::TensorMapInfo& map = *kernel.maps.at(0);
  EXPECT_EQ(std::tuple(map.memory, map.extents[0].as_int(), map.strides[0].as_int(), map.swizzle),
            std::tuple(plan.globals[1].memory, 37, 8, 32));
  EXPECT_EQ(std::tuple(map.box.at(0).as_int(), map.box.at(1).as_int()), std::tuple(2, 8));
}

TEST(Protocol, TensorMapsOfBothKindsArriveWhole) {
  kir::PlanBuilder builder;
  const kir::Memory in = builder.input("in", DType::kF16, {2, 5, 7, 8});
  kir::TensorMapInfo recipe{"", in, {2, 5, 7, 8}, {280, 56, 8, 1}, {1, 1, 1, 8}};
  builder.kernel.maps.push_back(std::make_shared<const kir::TensorMapInfo>(recipe));
  recipe.im2col = kir::Im2col{{-1, -2}, {0, 3}, {4, 2}, 64};
  builder.kernel.maps.push_back(std::make_shared<const kir::TensorMapInfo>(recipe));
  builder.plan.kernels = {builder.kernel};

  const protocol::Batch batch = after_its_journey(protocol::Batch{.entries = {{builder.plan}}}, {});
  EXPECT_EQ(to_string(batch.entries.at(0).plan), to_string(builder.plan));
}

TEST(Protocol, RefusesASetupThatIsCutAnywhere) {
  const protocol::Setup setup = setup_with_a_tensor_map();
  const std::string whole = protocol::encode(setup, setup.sizes);
  for (size_t length = 0; length < whole.size(); ++length) {
    EXPECT_THAT([&] { protocol::decode_request(whole.substr(0, length)); },
                throws_with<ChannelError>("damaged"));
  }
}

TEST(Protocol, ABatchKeepsItsTermsAndItsEntries) {
  const protocol::Setup setup = setup_with_a_tensor_map();
  const protocol::Entry entry{doubling_plan()};
  const protocol::Batch batch = after_its_journey(
      protocol::Batch{.with_vendor = true, .to_beat = 1.0 / 3, .entries = {entry, entry}},
      setup.sizes);
  EXPECT_FALSE(batch.is_race);
  EXPECT_TRUE(batch.with_vendor);
  EXPECT_EQ(batch.to_beat, 1.0 / 3);
  EXPECT_EQ(batch.entries.size(), 2);
}

TEST(Protocol, AResultKeepsItsTimes) {
  const auto race = std::get<Race>(
      protocol::decode_reply(protocol::encode(Race{.ours = {{.timing = Timing{2.5, 0.01}}},
                                                   .vendor = "theirs",
                                                   .vendor_timing = Timing{3, 0}})));
  EXPECT_EQ(race.ours.at(0).timing.value().microseconds, 2.5);
  EXPECT_EQ(race.ours.at(0).timing.value().spread, 0.01);
  EXPECT_EQ(race.vendor, "theirs");
  EXPECT_EQ(race.vendor_timing.value().microseconds, 3);
}

TEST(Protocol, NamesBothVersionsWhenTheyDiffer) {
  std::string message = protocol::encode(protocol::Opening{"cpu"});
  message[0] = 99;
  EXPECT_THAT(
      [&] { protocol::decode_request(message); },
      throws_with<ChannelError>(fmt::format("protocol {} met protocol 99", protocol::kVersion)));
}

}  // namespace
}  // namespace tilewright::test
