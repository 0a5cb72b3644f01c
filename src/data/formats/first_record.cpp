#include "first_record.h"

#include "lockstep/base/error.h"
#include "record_reader.h"

namespace lockstep::data {

std::optional<Record> first_record(const TextFile& file, const Layout& layout,
                                   const DataSettings& settings) {
  struct Found : std::exception {};
  std::optional<Record> first;
  const RecordSink keep = [&](Record record) {
    first = std::move(record);
    throw Found();
  };
  ColumnRequest request(layout, settings.column_names, settings.rules);
  try {
    Notes notes;
    read_records(file, request, keep, notes);
  } catch (const Found&) {
    return first;
  } catch (const InputError&) {
    return std::nullopt;
  }
  return std::nullopt;
}

}  // namespace lockstep::data
