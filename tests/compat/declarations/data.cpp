// What the first release declares in text and data. Never edit a pin to make it pass.

#include "pin.h"

#include <lockstep/text/tokenizer.h>
namespace compat {
TEST(Declarations, TextTokenizer) {
  ALIAS(TokenId, std::int32_t);
  static_assert(count_from_zero(TokenRole::kBos, TokenRole::kEos, TokenRole::kPad));
  AGGREGATE(PairEncoding, MEMBER(ids, std::vector<TokenId>),
            MEMBER(second_type_start, std::int32_t), MEMBER(cut, bool));
  DEFAULTS(PairEncoding, it.second_type_start == 0, !it.cut);
  FUNCTION(Tokenizer::load, Tokenizer(const fs::path&));
  FUNCTION(Tokenizer::bytes, Tokenizer());
  METHOD(encode, std::vector<TokenId>(const Tokenizer&, std::string_view));
  METHOD(encode_with_template, std::vector<TokenId>(const Tokenizer&, std::string_view));
  METHOD(encode_pair, PairEncoding(const Tokenizer&, std::string_view, std::string_view,
                                   std::optional<std::int64_t>));
  METHOD(decode, std::string(const Tokenizer&, std::span<const TokenId>, bool));
  METHOD(next_safe_cut, std::size_t(const Tokenizer&, std::string_view, std::size_t));
  METHOD(next_safe_cut, std::size_t(const Tokenizer&, std::string_view, std::size_t, std::size_t*));
  METHOD(add_special_token, TokenId(Tokenizer&, const std::string&));
  METHOD(set_token, TokenId(Tokenizer&, TokenRole, const std::string&));
  METHOD(token, std::optional<TokenId>(const Tokenizer&, TokenRole));
  METHOD(adds_bos, bool(const Tokenizer&));
  METHOD(size, std::int64_t(const Tokenizer&));
  METHOD(model_max_length, std::optional<std::int64_t>(const Tokenizer&));
  METHOD(set_model_max_length, void(Tokenizer&, std::int64_t));
  METHOD(fingerprint, std::string(const Tokenizer&));
  METHOD(files, std::map<std::string, std::string>(const Tokenizer&));
  static_assert(kCopyable<PairEncoding>);
  static_assert(kMovable<Tokenizer>);
}
}  // namespace compat

#include <lockstep/data/dataset.h>
namespace compat {
struct OwnDataset : Dataset {
  [[nodiscard]] std::int64_t size() const override;
  [[nodiscard]] Example at(std::int64_t) const override;
  [[nodiscard]] DatasetTotals totals() const override;
};

TEST(Declarations, DataDataset) {
  AGGREGATE(Example, MEMBER(tokens, std::span<const TokenId>), MEMBER(first_target, std::int32_t),
            MEMBER(second_type_start, std::int32_t), MEMBER(label, float),
            MEMBER(group, std::uint64_t), MEMBER(targets, std::int32_t));
  DEFAULTS(Example, it.first_target == 1, it.second_type_start == 0, it.label == 0, it.group == 0,
           it.targets == 0);
  AGGREGATE(DatasetTotals, MEMBER(tokens, std::int64_t), MEMBER(longest, std::int64_t),
            MEMBER(cut, std::int64_t));
  DEFAULTS(DatasetTotals, it.tokens == 0, it.longest == 0, it.cut == 0);
  METHOD(size, std::int64_t(const Dataset&));
  METHOD(at, Example(const Dataset&, std::int64_t));
  METHOD(totals, DatasetTotals(const Dataset&));
  static_assert(!std::is_abstract_v<OwnDataset> && std::has_virtual_destructor_v<Dataset>);
  static_assert(kCopyable<Example, DatasetTotals>);
}
}  // namespace compat

#include <lockstep/data/corpus.h>
namespace compat {
TEST(Declarations, DataCorpus) {
  AGGREGATE(CorpusOptions, MEMBER(model_limit, std::int64_t), MEMBER(num_labels, std::int64_t),
            MEMBER(label_names, std::vector<std::string>), MEMBER(cache_dir, fs::path),
            MEMBER(threads, int), MEMBER(heartbeat, Heartbeat));
  DEFAULTS(CorpusOptions, it.model_limit == 0, it.num_labels == 1, it.threads == 1,
           it.heartbeat != nullptr);
  AGGREGATE(Corpus, MEMBER(train, std::shared_ptr<const Dataset>),
            MEMBER(validation, std::shared_ptr<const Dataset>),
            MEMBER(test, std::shared_ptr<const Dataset>), MEMBER(max_length, std::int64_t),
            MEMBER(skipped, std::int64_t), MEMBER(label_names, std::vector<std::string>),
            MEMBER(fingerprints, std::map<std::string, std::string>),
            MEMBER(warnings, std::vector<std::string>), MEMBER(reused_cache, bool));
  DEFAULTS(Corpus, it.max_length == 0, it.skipped == 0, !it.reused_cache);
  FUNCTION(load_corpus, Corpus(const Job&, const Tokenizer&, const CorpusOptions&));
  FUNCTION(load_pairs_to_score,
           std::shared_ptr<const Dataset>(const Job&, const Tokenizer&, const CorpusOptions&));
  FUNCTION(load_pairs_to_score,
           std::shared_ptr<const Dataset>(const Job&, const Tokenizer&, const CorpusOptions&,
                                          std::vector<std::string>*));
  static_assert(kCopyable<CorpusOptions, Corpus>);
}
}  // namespace compat

#include <lockstep/data/lines.h>
namespace compat {
TEST(Declarations, DataLines) {
  FUNCTION(for_each_line, void(const fs::path&, const std::string&, const Heartbeat&,
                               const std::function<void(std::int64_t, std::string_view)>&));
}
}  // namespace compat

#include <lockstep/data/sampler.h>
namespace compat {
TEST(Declarations, DataSampler) {
  static_assert(kExampleOrderVersion == 1);
  AGGREGATE(SamplerSettings, MEMBER(global_batch_size, std::int64_t),
            MEMBER(micro_batch_size, std::int64_t), MEMBER(shuffle, bool),
            MEMBER(seed, std::uint64_t));
  DEFAULTS(SamplerSettings, it.global_batch_size == 1, it.micro_batch_size == 1, it.shuffle,
           it.seed == 0);
  AGGREGATE(StepShare, MEMBER(epoch, std::int64_t),
            MEMBER(micro_batches, std::vector<std::vector<std::int64_t>>),
            MEMBER(examples, std::int64_t), MEMBER(tokens, std::int64_t),
            MEMBER(targets, std::int64_t));
  DEFAULTS(StepShare, it.epoch == 0, it.examples == 0, it.tokens == 0, it.targets == 0);
  CONSTRUCTOR(DistributedSampler, const Dataset&, const SamplerSettings&, int);
  METHOD(steps_per_epoch, std::int64_t(const DistributedSampler&));
  METHOD(share, StepShare(const DistributedSampler&, std::int64_t, int));
  static_assert(kCopyable<SamplerSettings, StepShare, DistributedSampler>);
}
}  // namespace compat
