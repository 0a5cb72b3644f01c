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

Letter decode(const std::string& bytes) {
  Letter letter{.text = bytes.substr(sizeof(Letter::Head))};
  std::memcpy(&letter.head, bytes.data(), sizeof(Letter::Head));
  return letter;
}

}  // namespace

void Mailbox::send(int to, Letter letter) {
  letter.head.from = rank_;
  const std::scoped_lock lock(mutex_);
  auto& [bytes, request] = outgoing_.emplace_back();
  bytes.assign(reinterpret_cast<const char*>(&letter.head), sizeof(Letter::Head));
  bytes += letter.text;
  MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, to, 0, communicator_.get(),
            &request);
}

bool Mailbox::start_receiving() {
  int found = 0;
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Status status;
  MPI_Improbe(MPI_ANY_SOURCE, 0, communicator_.get(), &found, &message, &status);
  if (found == 0) return false;
  int size = 0;
  MPI_Get_count(&status, MPI_BYTE, &size);
  auto& [bytes, request] = incoming_.emplace_back(std::string(size, '\0'));
  MPI_Imrecv(bytes.data(), size, MPI_BYTE, &message, &request);
  return true;
}

std::vector<Letter> Mailbox::collect() {
  const std::scoped_lock lock(mutex_);
  outgoing_.remove_if([](Transfer& sent) { return test(sent.request) != Outcome::kPending; });
  // A probe that finds nothing reads the network afterwards, so it takes two misses to be sure.
  for (int misses = 0; misses < 2;) misses = start_receiving() ? 0 : misses + 1;
  std::vector<Letter> letters;
  incoming_.remove_if([&](Transfer& received) {
    const Outcome outcome = test(received.request);
    if (outcome == Outcome::kDone) letters.push_back(decode(received.bytes));
    return outcome != Outcome::kPending;
  });
  return letters;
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
