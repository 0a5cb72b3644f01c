#include <algorithm>
#include <map>
#include <string>

#include "pickle.h"
#include "stored_tensor.h"
#include "zip_entries.h"

namespace lockstep {
namespace {

using Kind = Pickled::Kind;

/// The bytes of each storage in the file, by its key.
using Storages = std::map<std::string_view, std::string_view>;

/// A tensor as the pickle describes it: a view into a storage, counted in elements.
struct View {
  TensorInfo info;
  std::string_view storage;
  std::int64_t first = 0;
  std::vector<std::int64_t> strides;
};

std::vector<std::int64_t> dimensions_of(std::string_view name, const Pickled& tuple) {
  check_dimension_count(name, tuple.as(Kind::kSequence).items.size());
  std::vector<std::int64_t> values;
  values.reserve(tuple.items.size());
  for (const Pickled* item : tuple.items) values.push_back(item->as(Kind::kInteger).integer);
  return values;
}

Dtype dtype_of(const Pickled& storage_class) {
  const std::string_view name = storage_class.as(Kind::kGlobal).text;
  const auto facts = std::ranges::find(all_dtypes(), name, &DtypeFacts::torch_storage);
  if (facts == all_dtypes().end()) throw FormatError("{} is not a type of storage", name);
  return facts->dtype;
}

/// From `_rebuild_tensor_v2(storage, first, shape, strides, ...)`, perhaps inside a parameter.
View view_of(std::string_view name, const Pickled& call) {
  check_name(name);
  const bool is_parameter = call.at(0).text == "_rebuild_parameter";
  const Pickled& arguments = (is_parameter ? call.at(1).at(0).as(Kind::kCall) : call).at(1);
  // ("storage", class, key, device, elements), and in old files where a part of it starts.
  const Pickled& id = arguments.at(0).as(Kind::kPersistentId).at(0);
  if (id.items.size() > 5 && id.at(5).kind != Kind::kOther) {
    throw FormatError("it is from before PyTorch 0.4; save it again as safetensors");
  }
  const std::string_view storage = id.at(2).as(Kind::kText).text;
  check_name(storage);
  return {{std::string(name), dtype_of(id.at(1)), dimensions_of(name, arguments.at(2))},
          storage,
          arguments.at(1).as(Kind::kInteger).integer,
          dimensions_of(name, arguments.at(3))};
}

std::vector<View> views_of(const Pickle& pickle) {
  const Pickled& state = pickle.root().as(Kind::kDictionary);
  std::vector<View> views;
  for (std::size_t i = 0; i < state.items.size(); i += 2) {
    const Pickled& value = state.at(i + 1);
    if (value.kind != Kind::kCall) continue;
    views.push_back(view_of(state.at(i).as(Kind::kText).text, value));
    check_tensor_count(views.size());
  }
  if (views.empty()) {
    throw FormatError("it has no tensors at its top level; save `model.state_dict()` alone");
  }
  return views;
}

bool fits(const View& view, std::int64_t capacity) {
  if (view.strides.size() != view.info.shape.size() || view.first < 0) return false;
  if (view.info.elements() == 0) return true;
  std::int64_t room = capacity - 1 - view.first;
  for (std::size_t axis = 0; axis < view.strides.size(); ++axis) {
    const std::int64_t steps = view.info.shape[axis] - 1;
    const std::int64_t stride = view.strides[axis];
    if (stride < 0 || stride > kMaxElements || (steps > 0 && stride > room / steps)) return false;
    room -= steps * stride;
  }
  return room >= 0;
}

bool is_row_major(const View& view) {
  std::int64_t expected = 1;
  for (std::size_t axis = view.strides.size(); axis-- > 0;) {
    if (view.info.shape[axis] > 1 && view.strides[axis] != expected) return false;
    expected *= view.info.shape[axis];
  }
  return true;
}

std::vector<StoredTensor> locate(std::vector<View> views, const Storages& storages,
                                 std::string_view file) {
  std::vector<StoredTensor> tensors;
  for (View& view : views) {
    check_shape(view.info);
    const auto storage = storages.find(view.storage);
    if (storage == storages.end()) throw FormatError("tensor {} has no data", view.info.name);
    const std::size_t size = dtype_size(view.info.dtype);
    if (!fits(view, static_cast<std::int64_t>(storage->second.size() / size))) {
      throw FormatError("tensor {} reaches outside its data", view.info.name);
    }
    if (is_row_major(view)) view.strides.clear();
    const std::uint64_t offset = (storage->second.data() - file.data()) + (view.first * size);
    tensors.push_back({std::move(view.info), offset, std::move(view.strides)});
  }
  return tensors;
}

/// One folder of any name holds `data.pkl` and a file `data/<key>` for each storage.
std::vector<StoredTensor> list_zipped(std::string_view file) {
  constexpr std::string_view kData = "data/";
  std::string_view pickled;
  Storages storages;
  const auto entries = list_zip(file);
  for (const auto& [path, content] : entries) {
    const std::string_view name = std::string_view(path).substr(path.find('/') + 1);
    if (name == "data.pkl") pickled = content;
    if (name.starts_with(kData)) storages[name.substr(kData.size())] = content;
    if (name == "byteorder" && content != "little") throw FormatError("it is not little-endian");
  }
  if (pickled.empty()) throw FormatError("it is a zip archive, but not one from torch.save");
  Cursor cursor(pickled);
  return locate(views_of(Pickle(cursor)), storages, file);
}

void skip_pickle(Cursor& cursor) { const Pickle skipped(cursor); }

/// Five pickles (a magic number, a version, the system, the state, the storages' keys), then each
/// storage after its element count.
std::vector<StoredTensor> list_legacy(std::string_view file) {
  constexpr std::string_view kMagic = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  Cursor cursor(file);
  // Reading comes first, so that a bare pickle is refused by what it names.
  skip_pickle(cursor);
  if (file.substr(0, cursor.position()).find(kMagic) == std::string_view::npos) {
    throw FormatError("it is a pickle, but not one from torch.save");
  }
  skip_pickle(cursor);
  skip_pickle(cursor);
  std::vector<View> views = views_of(Pickle(cursor));
  const Pickle keys(cursor);

  std::map<std::string_view, std::size_t> element_sizes;
  for (const View& view : views) element_sizes[view.storage] = dtype_size(view.info.dtype);
  Storages storages;
  for (const Pickled* key : keys.root().as(Kind::kSequence).items) {
    const auto size = element_sizes.find(key->as(Kind::kText).text);
    if (size == element_sizes.end()) {
      throw FormatError("it holds more than weights; save `model.state_dict()` alone");
    }
    const auto elements = std::min<std::uint64_t>(cursor.read<std::uint64_t>(), kMaxElements);
    storages[key->text] = cursor.take(elements * size->second);
  }
  return locate(std::move(views), storages, file);
}

}  // namespace

std::vector<StoredTensor> list_torch_file(std::string_view file) {
  if (file.starts_with("PK")) return list_zipped(file);
  if (file.starts_with('\x80')) return list_legacy(file);
  throw FormatError("it is not a file from torch.save");
}

}  // namespace lockstep
