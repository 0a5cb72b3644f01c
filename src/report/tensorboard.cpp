#include "tensorboard.h"

#include <bit>
#include <boost/crc.hpp>
#include <chrono>

namespace lockstep::tensorboard {
namespace {

static_assert(std::endian::native == std::endian::little);

// Protocol buffers' wire format, as much of it as these few messages need.
enum WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

template <class T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

std::string field(unsigned number, WireType type, const std::string& value) {
  return varint((number << 3U) | type) + (type == kBytes ? varint(value.size()) : "") + value;
}

std::string with_checksum(const std::string& bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, ~0U, ~0U, true, true> crc32c;
  crc32c.process_bytes(bytes.data(), bytes.size());
  return bytes + raw<std::uint32_t>(std::rotr<std::uint32_t>(crc32c(), 15) + 0xa282ead8U);
}

std::string event(std::int64_t step, unsigned kind, const std::string& content) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const std::string message = field(1, kFixed64, raw(now.count())) +
                              field(2, kVarint, varint(step)) + field(kind, kBytes, content);
  return with_checksum(raw<std::uint64_t>(message.size())) + with_checksum(message);
}

constexpr unsigned kFileVersion = 3;
constexpr unsigned kSummary = 5;
constexpr unsigned kSessionLog = 7;

}  // namespace

std::string file_start() { return event(0, kFileVersion, "brain.Event:2"); }

std::string restart(std::int64_t step) {
  constexpr unsigned kStarted = 1;
  return event(step, kSessionLog, field(1, kVarint, varint(kStarted)));
}

std::string scalars(std::int64_t step, const Figures& figures) {
  std::string summary;
  for (const auto& [tag, value] : figures) {
    summary += field(1, kBytes,
                     field(1, kBytes, tag) + field(2, kFixed32, raw(static_cast<float>(value))));
  }
  return event(step, kSummary, summary);
}

}  // namespace lockstep::tensorboard
