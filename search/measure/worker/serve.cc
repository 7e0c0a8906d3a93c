#include "search/measure/worker/session.h"

#include <optional>

#include "support/log.h"

namespace tilewright::worker {
namespace {

class Server {
 public:
  explicit Server(Channel& channel) : channel_(channel) {}

  void handle(const std::string& message) {
    const protocol::Request request = protocol::decode_request(message);
    if (const auto* opening = std::get_if<protocol::Opening>(&request); opening && !machine_) {
      machine_ = open_machine(opening->device);
    } else if (const auto* setup = std::get_if<protocol::Setup>(&request); setup && machine_) {
      session_.emplace(*machine_, *setup, [this](const protocol::Step& step) { send(step); });
      send(protocol::Ready{});
    } else if (const auto* batch = std::get_if<protocol::Batch>(&request); batch && session_) {
      send(session_->hold(*batch));
    } else if (const auto* compilation = std::get_if<protocol::Compilation>(&request)) {
      Binary binary = compile_source(compilation->source, compilation->arch);
      if (!compilation->is_warm_up) send(std::move(binary));
    } else {
      throw ChannelError("a request is out of turn");
    }
  }

 private:
  void send(const protocol::Reply& reply) { channel_.send(protocol::encode(reply)); }

  Channel& channel_;
  std::unique_ptr<Machine> machine_;
  std::optional<Session> session_;
};

protocol::Failure serve_until_failure(Server& server, Channel& channel) {
  try {
    while (true) server.handle(channel.receive());
  } catch (const WrongResult& error) {
    return {Status::kWrong, error.what()};
  } catch (const std::exception& error) {
    return {Status::kFaulted, error.what()};
  }
}

}  // namespace

void serve(Channel& channel) {
  Server server(channel);
  const protocol::Failure failure = serve_until_failure(server, channel);
  try {
    channel.send(protocol::encode(failure));
  } catch (const ChannelError&) {
    log(LogLevel::kDebug, "the worker's caller has gone: {}", failure.message);
  }
}

}  // namespace tilewright::worker
