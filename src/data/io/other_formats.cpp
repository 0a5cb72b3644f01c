#include "other_formats.h"

#include <array>

#include "../strings/excerpt.h"
#include "lockstep/base/error.h"
#include "lockstep/base/strings.h"

namespace lockstep::data {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view start;
  std::string_view meaning;
};

constexpr std::string_view kParquet =
    "a Parquet file; convert it with pandas: "
    "read_parquet(path).to_json('data.jsonl', orient='records', lines=True)";
constexpr std::string_view kArrow =
    "an Arrow file; convert it with datasets: "
    "load_dataset('arrow', data_files=path, split='train').to_json('data.jsonl')";

constexpr std::array kOtherFormats = {
    Signature{"PAR1\x15", kParquet},
    Signature{"ARROW1\0"sv, kArrow},
    Signature{"\xFF\xFF\xFF\xFF", kArrow},
    Signature{"PK\x03\x04",
              "an Excel workbook, a Word document or a zip archive; save a workbook as "
              "'CSV UTF-8' and a document as plain text, or unpack the archive"},
    Signature{"\xD0\xCF\x11\xE0",
              "an Excel workbook or a Word document; save it as 'CSV UTF-8' or as plain text"},
    Signature{"{\\rtf1", "a Rich Text document; save it as plain text"},
    Signature{"SQLite format 3\0"sv, "an SQLite database; export its table as CSV"},
    Signature{"\x1F\x8B\x08", "compressed with gzip twice; unpack it once"},
    Signature{"%PDF-", "a PDF document; extract its text, for example with pdftotext"},
    Signature{"\x28\xB5\x2F\xFD", "compressed with zstd; unpack it, or compress it with gzip"},
    Signature{"\xFD\x37zXZ", "compressed with xz; unpack it, or compress it with gzip"},
    Signature{"BZh91AY&SY", "compressed with bzip2; unpack it, or compress it with gzip"},
    Signature{"version https://git-lfs", "a Git LFS pointer, not the data; run `git lfs pull`"},
};

std::string_view meaning_of(std::string_view head) {
  for (const Signature& signature : kOtherFormats) {
    if (head.starts_with(signature.start)) return signature.meaning;
  }
  return {};
}

}  // namespace

void refuse_other_formats(const fs::path& path, std::string_view head) {
  constexpr std::size_t kTarMagicOffset = 257;
  std::string_view what = meaning_of(head);
  if (head.size() > kTarMagicOffset && head[kTarMagicOffset - 1] == 0 &&
      head.substr(kTarMagicOffset).starts_with("ustar")) {
    what = "a tar archive; unpack it";
  }
  if (!what.empty()) throw InputError("{} is {}", path.string(), what);
  // A failed download would otherwise be trained on as text.
  const std::string extension = ascii_lower(path.extension().string());
  if (extension == ".parquet" || extension == ".xlsx") {
    throw InputError("{} is not what its name says, but starts with {}; download it again",
                     path.string(), excerpt(head));
  }
}

}  // namespace lockstep::data
