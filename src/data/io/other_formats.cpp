#include "other_formats.h"

#include <array>

#include "../strings/excerpt.h"
#include "file_format.h"
#include "lockstep/base/error.h"

namespace lockstep::data {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view start;
  std::string_view meaning;
};

constexpr std::string_view kParquet =
    "a Parquet file, which is read only as records, and under a name that ends in .parquet";
constexpr std::string_view kArrow =
    "an Arrow file, which is read only as records, and under a name that ends in .arrow";
constexpr std::string_view kTwice = "compressed twice; unpack it once";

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
    Signature{"\x1F\x8B\x08", kTwice},
    Signature{"%PDF-", "a PDF document; extract its text, for example with pdftotext"},
    Signature{"\x28\xB5\x2F\xFD", kTwice},
    Signature{"\xFD\x37zXZ", kTwice},
    Signature{"BZh91AY&SY", kTwice},
    Signature{"\x04\x22\x4D\x18", "compressed with LZ4; unpack it"},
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
  if (content_extension(path) == ".xlsx") {
    throw InputError("{} is not what its name says, but starts with {}; download it again",
                     path.string(), excerpt(head));
  }
}

}  // namespace lockstep::data
