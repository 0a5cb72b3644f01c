#include "json_header.h"

#include <set>

#include "cursor.h"
#include "stored_tensor.h"

namespace lockstep {
namespace {

using nlohmann::json;

constexpr int kMaxDepth = 8;
/// The header entry of a matrix has eight JSON values.
constexpr std::size_t kMaxValues = 10 * kMaxTensors;

/// Checks the limits in a SAX pass before parsing. The parser's own callback would take time
/// quadratic in the number of tensors.
class LimitChecker : public json::json_sax_t {
 public:
  bool null() override { return count(); }
  bool boolean(bool) override { return count(); }
  bool number_integer(number_integer_t) override { return count(); }
  bool number_unsigned(number_unsigned_t) override { return count(); }
  bool number_float(number_float_t, const string_t&) override { return count(); }
  bool string(string_t&) override { return count(); }
  bool binary(binary_t&) override { return count(); }
  bool start_object(std::size_t) override { return enter(); }
  bool start_array(std::size_t) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool parse_error(std::size_t, const std::string&, const json::exception&) override {
    return false;
  }

  bool key(string_t& name) override {
    check_name(name);
    if (depth_ == 1 && !names_.insert(name).second) throw FormatError("it lists {} twice", name);
    return true;
  }

 private:
  bool count() {
    if (++values_ > kMaxValues) {
      throw FormatError("its JSON has more values than the limit of {}", kMaxValues);
    }
    return true;
  }

  bool enter() {
    if (++depth_ > kMaxDepth) {
      throw FormatError("its JSON is nested too deeply; the limit is {} levels", kMaxDepth);
    }
    return count();
  }

  bool leave() {
    --depth_;
    return true;
  }

  int depth_ = 0;
  std::size_t values_ = 0;
  std::set<std::string> names_;
};

}  // namespace

json parse_json_header(std::string_view text) {
  if (text.size() > kMaxHeaderBytes) {
    throw FormatError("it is larger than the limit of {} bytes", kMaxHeaderBytes);
  }
  if (LimitChecker checker; !json::sax_parse(text, &checker)) return json::value_t::discarded;
  return json::parse(text);
}

}  // namespace lockstep
