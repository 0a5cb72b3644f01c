#include "lockstep/data/detail/kept_columns.h"

#include "formats/record_reader.h"
#include "io/file_list.h"
#include "lockstep/base/error.h"

namespace lockstep::data {

void read_kept_columns(const fs::path& input_file, const DataSettings& settings,
                       const std::vector<Column>& columns, const Heartbeat& heartbeat,
                       const std::function<void(nlohmann::ordered_json row)>& visit) {
  if (columns.size() > Record::kMarkedCells)
    throw InputError("keep_columns: at most {} columns can be kept", Record::kMarkedCells - 1);
  const Layout layout{
      .columns = columns, .keeps_every_row = true, .takes_nested = true, .keeps_null_fields = true};
  const RecordSink sink = [&](Record record) {
    using Json = nlohmann::ordered_json;
    Json row = Json::object();
    for (std::size_t i = 0; i < columns.size(); ++i) {
      std::string& cell = record.cells[i];
      const bool is_text = (record.literal & Record::bit_of(i)) == 0;
      row[columns[i].name] = is_text        ? Json(std::move(cell))
                             : cell.empty() ? Json()
                                            : Json::parse(cell);
    }
    visit(std::move(row));
    heartbeat();
  };
  ColumnRequest request(layout, settings.column_names, settings.rules);
  for (const fs::path& path : expand_paths("input_file", {input_file.string()}, settings.rules)) {
    Notes repeated;  // Tokenizing the file has reported them.
    read_records(open_data_file(path, settings.encoding, heartbeat, repeated), request, sink,
                 repeated);
  }
}

}  // namespace lockstep::data
