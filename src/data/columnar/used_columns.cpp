#include "used_columns.h"

#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>
#include <simdjson.h>

#include <set>

#include "../io/input_error.h"

namespace lockstep::data {
namespace {

/// The indices of the fields of `a.b.c`, all but the last of which are structs. Empty if there is
/// none.
std::vector<int> path_of_field(const arrow::Schema& schema, const std::string& name) {
  const auto reference = arrow::FieldRef::FromDotPath("." + name);
  const auto found = reference.ok() ? reference->FindAll(schema) : std::vector<arrow::FieldPath>();
  if (found.size() != 1) return {};
  const arrow::FieldVector* fields = &schema.fields();
  for (std::size_t depth = 0; depth + 1 < found[0].indices().size(); ++depth) {
    const arrow::DataType& type = *(*fields)[found[0][depth]]->type();
    if (type.id() != arrow::Type::STRUCT) return {};
    fields = &type.fields();
  }
  return found[0].indices();
}

/// Empty unless `datasets` has described the column as a ClassLabel.
Names class_names_of(const arrow::Schema& schema, const std::string& column) {
  const std::string json =
      schema.metadata() ? schema.metadata()->Get("huggingface").ValueOr("") : "";
  simdjson::dom::parser parser;
  const auto feature = parser.parse(json)["info"]["features"][column];
  std::string_view text;
  simdjson::dom::array list;
  if (feature["_type"].get(text) != simdjson::SUCCESS || text != "ClassLabel" ||
      feature["names"].get(list) != simdjson::SUCCESS)
    return {};
  Names names;
  for (const simdjson::dom::element item : list) {
    if (item.get(text) != simdjson::SUCCESS) return {};
    names.emplace_back(text);
  }
  return names;
}

}  // namespace

UsedColumns choose_columns(const fs::path& path, const arrow::Schema& schema,
                           ColumnRequest& request, Notes& notes) {
  Names names = schema.field_names();
  const std::size_t top = names.size();
  if (top > kMaxColumns)
    throw InputError("{} has more than the limit of {} columns", path.string(), kMaxColumns);
  for (const std::string& name : request.dotted_names()) {
    if (!find_column(names, name) && !path_of_field(schema, name).empty()) names.push_back(name);
  }
  const std::optional<Positions> needed = request.match(names, Guess::kYes);
  if (!needed) throw InputError("{}: {}", path.string(), request.explain(names));
  request.choose(names, notes);
  FoundColumns positions(needed->begin(), needed->end());
  std::ranges::copy(request.find_optional(names), std::back_inserter(positions));

  UsedColumns used;
  std::set<int> columns;
  for (const auto& position : positions) {
    std::optional<UsedField>& cell = used.cells.emplace_back();
    if (!position) continue;
    const std::string& name = names[*position];
    cell = UsedField{name, *position < top ? std::vector{static_cast<int>(*position)}
                                           : path_of_field(schema, name)};
    columns.insert(cell->path[0]);
  }
  used.to_read.assign(columns.begin(), columns.end());
  for (auto& cell : used.cells) {
    if (cell)
      cell->path[0] = static_cast<int>(std::distance(columns.begin(), columns.find(cell->path[0])));
  }
  if (const auto label = request.label_cell()) {
    const Names classes = class_names_of(schema, used.cells[*label]->name);
    used.cells[*label]->is_class_label = !classes.empty();
    if (!classes.empty()) request.name_classes(path, classes);
  }
  return used;
}

}  // namespace lockstep::data
