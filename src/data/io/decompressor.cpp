#include "decompressor.h"

#include <arrow/util/compression.h>
#include <lzma.h>

#include "lockstep/base/error.h"

namespace lockstep::data {
namespace {

constexpr std::string_view kWindowTooLarge =
    "packed with a window beyond the limit of 128 MiB; unpack it first (zstd needs --long=31)";
constexpr std::string_view kDamaged = "damaged; copy or download the file again";

class ArrowDecompressor final : public Decompressor {
 public:
  ArrowDecompressor(arrow::Compression::type codec, std::string_view name) : name_(name) {
    auto made = arrow::util::Codec::Create(codec).Map(
        [](const auto& created) { return created->MakeDecompressor(); });
    if (!made.ok()) throw Error("cannot unpack {}: {}", name, made.status().message());
    stream_ = *std::move(made);
  }

  [[nodiscard]] std::string_view name() const override { return name_; }
  [[nodiscard]] bool is_complete() const override { return stream_->IsFinished(); }

  std::size_t unpack(std::string_view& in, std::span<char> out) override {
    if (is_complete() && (in.empty() || !stream_->Reset().ok())) return 0;
    const auto step =
        stream_->Decompress(std::ssize(in), reinterpret_cast<const std::uint8_t*>(in.data()),
                            std::ssize(out), reinterpret_cast<std::uint8_t*>(out.data()));
    if (!step.ok()) {
      const bool too_large = step.status().message().find("too much memory") != std::string::npos;
      throw InputError("{}", too_large ? kWindowTooLarge : kDamaged);
    }
    in.remove_prefix(step->bytes_read);
    return step->bytes_written;
  }

 private:
  std::string_view name_;
  std::shared_ptr<arrow::util::Decompressor> stream_;
};

class XzDecompressor final : public Decompressor {
 public:
  XzDecompressor() {
    constexpr std::uint64_t kMostMemory = std::uint64_t{130} << 20U;
    if (lzma_stream_decoder(&stream_, kMostMemory, LZMA_CONCATENATED) != LZMA_OK)
      throw std::bad_alloc();
  }
  XzDecompressor(const XzDecompressor&) = delete;
  XzDecompressor& operator=(const XzDecompressor&) = delete;
  ~XzDecompressor() override { lzma_end(&stream_); }

  [[nodiscard]] std::string_view name() const override { return "xz"; }
  [[nodiscard]] bool is_complete() const override { return status_ == LZMA_STREAM_END; }

  std::size_t unpack(std::string_view& in, std::span<char> out) override {
    stream_.next_in = reinterpret_cast<const std::uint8_t*>(in.data());
    stream_.avail_in = in.size();
    stream_.next_out = reinterpret_cast<std::uint8_t*>(out.data());
    stream_.avail_out = out.size();
    status_ = lzma_code(&stream_, in.empty() ? LZMA_FINISH : LZMA_RUN);
    if (status_ != LZMA_OK && status_ != LZMA_STREAM_END && status_ != LZMA_BUF_ERROR)
      throw InputError("{}", status_ == LZMA_MEMLIMIT_ERROR ? kWindowTooLarge : kDamaged);
    in.remove_prefix(in.size() - stream_.avail_in);
    return out.size() - stream_.avail_out;
  }

 private:
  lzma_stream stream_{};
  lzma_ret status_ = LZMA_OK;
};

}  // namespace

std::unique_ptr<Decompressor> Decompressor::recognise(std::string_view head) {
  // pzstd starts with a skippable frame.
  if (head.starts_with("\x28\xB5\x2F\xFD") || head.starts_with("P*M\x18"))
    return std::make_unique<ArrowDecompressor>(arrow::Compression::ZSTD, "zstd");
  // After the level comes the mark of a block, or that of the end.
  if (head.size() > 4 && head.starts_with("BZh") &&
      (head.substr(4).starts_with("1AY&SY") || head.substr(4).starts_with("\x17rE8P\x90")))
    return std::make_unique<ArrowDecompressor>(arrow::Compression::BZ2, "bzip2");
  if (head.starts_with("\xFD\x37zXZ")) return std::make_unique<XzDecompressor>();
  return nullptr;
}

}  // namespace lockstep::data
