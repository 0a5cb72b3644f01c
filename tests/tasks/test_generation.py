"""`train generate` against transformers' decoding."""

import pytest
import torch
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from support.reference import greedy_text
from support.runs import run
from support.small_models import DECODERS, save_small_model, small_tokenizer

PROMPT = "the fox"
LONG_PROMPT = "a prompt longer than the window"
TOKENIZER = small_tokenizer("gpt2")
# In the order in which transformers applies them.
WARPERS = {
    "temperature": TemperatureLogitsWarper,
    "top_k": TopKLogitsWarper,
    "top_p": TopPLogitsWarper,
}


def save_generator(folder, family="gpt2", **config):
    """Saves a model whose text varies with the context, and whose EOS token is never likely."""
    model = save_small_model(folder, family, spread=0.3, tie_word_embeddings=False, **config)
    model.get_output_embeddings().weight.data[TOKENIZER.eos_token_id] = 0
    model.save_pretrained(folder)
    return model


def generate(folder, **keys):
    result = run({"model_name_or_path": folder, "prompt": PROMPT, **keys}, command="generate")
    return result.stdout.removesuffix("\n")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("prompt", "plain"), [("a", False), (LONG_PROMPT, False), (LONG_PROMPT, True)]
)
@pytest.mark.parametrize("family", DECODERS)
def test_greedy_text_is_the_same(tmp_path, family, prompt, plain):
    expected = greedy_text(save_generator(tmp_path, family), TOKENIZER, prompt, 60)
    assert len(expected) == 60
    assert generate(tmp_path, prompt=prompt, max_new_tokens=60, reference_ops=plain) == expected


def test_gpt_neo_forgets_exactly_what_leaves_its_window(tmp_path):
    texts = set()
    for window in (7, 8, 9):
        model = save_generator(tmp_path, "gpt_neo", window_size=window)
        texts.add(text := generate(tmp_path, max_new_tokens=80))
        assert text == greedy_text(model, TOKENIZER, PROMPT, 80)
    assert len(texts) == 3


def test_longrope_changes_its_frequencies_for_the_whole_text_once_it_is_long(tmp_path):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [2.0, 3, 5, 9]}
    options = {"rope_parameters": rope, "original_max_position_embeddings": 20}
    model = save_generator(tmp_path, "phi3", sliding_window=None, **options)
    model.generation_config.use_cache = False
    assert generate(tmp_path, max_new_tokens=40) == greedy_text(model, TOKENIZER, PROMPT, 40)


def test_text_ends_at_the_end_token(tmp_path):
    model = save_generator(tmp_path)
    head = model.lm_head.weight.data
    later = TOKENIZER(greedy_text(model, TOKENIZER, PROMPT, 30)).input_ids[-1]
    head[TOKENIZER.eos_token_id] = 1.001 * head[later]
    model.save_pretrained(tmp_path)
    expected = greedy_text(model, TOKENIZER, PROMPT, 50)
    assert 0 < len(expected) < 30
    assert generate(tmp_path, max_new_tokens=50) == expected


def test_text_ends_at_the_last_position(tmp_path):
    model = save_generator(tmp_path, n_positions=20)
    assert generate(tmp_path) == greedy_text(model, TOKENIZER, PROMPT, 20 - len(PROMPT))


def test_the_seed_decides_a_sample(tmp_path):
    save_generator(tmp_path)
    first, again, other = (generate(tmp_path, top_k=20, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("keys", [{"temperature": 0}, {"top_k": 1}, {"top_p": 1e-6}], ids=str)
def test_the_narrowest_sampling_is_greedy(tmp_path, keys):
    model = save_generator(tmp_path)
    assert generate(tmp_path, **keys) == greedy_text(model, TOKENIZER, PROMPT, 50)


@pytest.mark.parametrize(
    "keys",
    [
        {"top_k": 3},
        {"top_p": 0.5},
        {"temperature": 0.6, "top_k": 25},
        {"temperature": 1.8, "top_k": 10, "top_p": 0.7},
    ],
    ids=str,
)
def test_samples_follow_transformers_distribution(tmp_path, keys):
    count = 1000
    model = save_generator(tmp_path, n_positions=1024)
    ids = torch.tensor(
        TOKENIZER(PROMPT + generate(tmp_path, max_new_tokens=count, **keys)).input_ids
    )
    assert len(ids) == len(PROMPT) + count
    logits = model(ids[None]).logits[0, -count - 1 : -1].detach()
    for key, warper in WARPERS.items():
        logits = warper(keys[key])(None, logits) if key in keys else logits
    allowed = logits.isfinite()
    drawn = torch.nn.functional.one_hot(ids[-count:], logits.shape[1]).bool()
    assert allowed[drawn].all()

    # The likeliest and the last allowed token have the right frequency, within 4 sigma.
    for choice in (logits.argmax(1), logits.masked_fill(~allowed, torch.inf).argmin(1)):
        chance = logits.softmax(1).gather(1, choice[:, None])
        surplus = (ids[-count:] == choice).sum() - chance.sum()
        assert abs(surplus) < 4 * (chance * (1 - chance)).sum().sqrt()
