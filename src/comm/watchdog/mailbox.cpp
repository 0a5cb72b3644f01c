#include "mailbox.h"

#include <cstring>

namespace lockstep {
namespace {

enum class Outcome { kPending, kDone, kLost };

Outcome test(MPI_Request& request) {
  int done = 0;
  if (MPI_Test(&request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS) return Outcome::kLost;
  return done != 0 ? Outcome::kDone : Outcome::kPending;
}

WatchdogMessage decode(const std::string& bytes) {
  WatchdogMessage message{.text = bytes.substr(sizeof(WatchdogMessage::Header))};
  std::memcpy(&message.header, bytes.data(), sizeof(WatchdogMessage::Header));
  return message;
}

}  // namespace

void Mailbox::send(int to, WatchdogMessage message) {
  message.header.from = rank_;
  const std::scoped_lock lock(mutex_);
  auto& [bytes, request] = outgoing_.emplace_back();
  bytes.assign(reinterpret_cast<const char*>(&message.header), sizeof(WatchdogMessage::Header));
  bytes += message.text;
  MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, to, 0, communicator_.get(),
            &request);
}

bool Mailbox::start_receiving() {
  int found = 0;
  MPI_Message matched = MPI_MESSAGE_NULL;
  MPI_Status status;
  MPI_Improbe(MPI_ANY_SOURCE, 0, communicator_.get(), &found, &matched, &status);
  if (found == 0) return false;
  int size = 0;
  MPI_Get_count(&status, MPI_BYTE, &size);
  auto& [bytes, request] = incoming_.emplace_back(std::string(size, '\0'));
  MPI_Imrecv(bytes.data(), size, MPI_BYTE, &matched, &request);
  return true;
}

std::vector<WatchdogMessage> Mailbox::collect() {
  const std::scoped_lock lock(mutex_);
  outgoing_.remove_if([](Transfer& sent) { return test(sent.request) != Outcome::kPending; });
  // MPI_Improbe polls the network only after it finds nothing, so it takes two misses to be sure.
  for (int misses = 0; misses < 2;) misses = start_receiving() ? 0 : misses + 1;
  std::vector<WatchdogMessage> messages;
  incoming_.remove_if([&](Transfer& received) {
    const Outcome outcome = test(received.request);
    if (outcome == Outcome::kDone) messages.push_back(decode(received.bytes));
    return outcome != Outcome::kPending;
  });
  return messages;
}

bool Mailbox::all_sent() {
  const std::scoped_lock lock(mutex_);
  return outgoing_.empty();
}

bool Mailbox::all_ready_to_exit() {
  const std::scoped_lock lock(mutex_);
  if (!exit_barrier_) MPI_Ibarrier(communicator_.get(), &exit_barrier_.emplace(MPI_REQUEST_NULL));
  return test(*exit_barrier_) == Outcome::kDone;
}

}  // namespace lockstep
