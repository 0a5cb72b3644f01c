#pragma once

#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <string>

#include "common.h"

namespace compat {

/// A temporary folder, removed with all it holds.
class Folder {
 public:
  Folder() {
    std::string name = fs::temp_directory_path() / "compat-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
    path_ = name;
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] const fs::path& path() const { return path_; }

  std::string write(const std::string& name, const std::string& content) const {
    std::ofstream(path_ / name, std::ios::binary) << content;
    return path_ / name;
  }

  /// A BERT tokenizer. A token's id is its line, from 0.
  void write_word_pieces() const {
    write("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ncat\ndog\n##s\nrun\n");
    write("tokenizer_config.json", R"({"tokenizer_class": "BertTokenizer"})");
  }

 private:
  fs::path path_;
};

}  // namespace compat
