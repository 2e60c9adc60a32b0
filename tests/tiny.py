"""Tiny tokenizers of each family, trained here, and tiny random models."""

import json
from copy import deepcopy

import transformers
from tokenizers import (
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from tests.helpers import SAMPLES, WORDS

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
INST = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'assistant' %}"
    "{{ ' ' + m.content + eos_token }}{% elif m.role == 'user' %}{{ ' [INST] ' }}"
    "{% if loop.index0 == 1 and messages[0].role == 'system' %}{{ messages[0].content + '\\n\\n' }}"
    "{% endif %}{{ m.content + ' [/INST]' }}{% endif %}{% endfor %}"
)
QWEN_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def _corpus():
    texts = [(SAMPLES / name).read_text("utf-8") for name in ("support_en.csv", "support_ru.csv")]
    return [*"\n".join(texts).split("\n"), " ".join(WORDS[:10]), "</s> <pad> <unk> #", "?\n.\n"]


def byte_level(template=CHATML):
    """Like Qwen's: NFC, and pad is not EOS. With no template, like GPT-2's."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    if template:
        backend.normalizer = normalizers.NFC()
        backend.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(QWEN_SPLIT), "isolated"),
                pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
            ]
        )
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=600,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        show_progress=False,
    )
    backend.train_from_iterator(_corpus(), trainer)
    named = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        chat_template=template,
        **(named if template else {"eos_token": "<|endoftext|>"}),
    )


def sentencepiece(template=INST):
    """Like Mistral's: BPE over ▁, bytes for unknown characters, a BOS, and no pad."""
    backend = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=True))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    specials = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=700, special_tokens=specials, show_progress=False)
    backend.train_from_iterator([line.replace("\n", " ") for line in _corpus()], trainer)
    config = json.loads(backend.to_str())
    backend = Tokenizer.from_str(json.dumps({**config, "added_tokens": config["added_tokens"][:3]}))
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    backend.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1, 0),
        ]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<s>",
        eos_token="</s>",
        unk_token="<unk>",
        chat_template=template,
    )


def _unigram_pieces():
    backend = Tokenizer(models.Unigram())
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    trainer = trainers.UnigramTrainer(vocab_size=400, show_progress=False, max_piece_length=3)
    backend.train_from_iterator(_corpus(), trainer)
    pieces = {piece for piece, _ in json.loads(backend.to_str())["model"]["vocab"]} - {
        "</s>",
        "<s>",
    }
    return [(piece, -8.0 + len(piece) / 10) for piece in sorted(pieces)]


def t5():
    specials = [(token, 0.0) for token in ("<pad>", "</s>", "<unk>")]
    return transformers.T5Tokenizer(vocab=specials + _unigram_pieces(), extra_ids=0)


def mbart():
    specials = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>")]
    return transformers.MBart50Tokenizer(vocab=specials + _unigram_pieces())


def xglm():
    """Unlike T5's, its tokens hold the spaces between words."""
    specials = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>")]
    return transformers.XGLMTokenizer(vocab=specials + _unigram_pieces())


_DECODER = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
_BART = {"d_model": 32, "dropout": 0.0, "attention_dropout": 0.0, "max_position_embeddings": 2048}
_GROUPED = {**_DECODER, "num_key_value_heads": 2}
_EXPERTS = {**_GROUPED, "num_experts_per_tok": 2, "router_aux_loss_coef": 0.5}
_MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 16, "mamba_d_state": 4, "mamba_chunk_size": 16}
_GEMMA = {**_GROUPED, "head_dim": 8, "layer_types": ["sliding_attention", "full_attention"]}
_PER_LAYER = {"vocab_size_per_layer_input": 1000, "hidden_size_per_layer_input": 8}
_QWEN3_5 = {
    **_GROUPED,
    "head_dim": 32,
    "layer_types": ["linear_attention", "full_attention"],
    **{f"linear_{side}_head_dim": 8 for side in ("key", "value")},
    **{f"linear_num_{side}_heads": 2 for side in ("key", "value")},
}
_VISION = {"hidden_size": 16, "intermediate_size": 16}
SIZES = {
    "qwen2": _GROUPED,
    "phi3": {**_DECODER, "pad_token_id": 0},
    "mixtral": {**_EXPERTS, "num_local_experts": 4},
    "qwen3_moe": {**_EXPERTS, "num_experts": 4, "moe_intermediate_size": 16},
    "lfm2": {**_GROUPED, "layer_types": ["conv", "full_attention"]},
    "bamba": {**_GROUPED, **_MAMBA, "attn_layer_indices": [1]},
    "gemma3": {
        "text_config": _GEMMA,
        "vision_config": {**_VISION, "num_hidden_layers": 1, "num_attention_heads": 2},
    },
    "llava": {
        "text_config": _GROUPED,
        "vision_config": {**_VISION, "num_hidden_layers": 1, "num_attention_heads": 2},
    },
    "gemma4": {"text_config": {**_GEMMA, **_PER_LAYER, "global_head_dim": 8}},
    "qwen3_5": {
        "text_config": _QWEN3_5,
        "vision_config": {**_VISION, "depth": 1, "num_heads": 2, "out_hidden_size": 32},
    },
    "bart": {**_BART, "decoder_layers": 1, "decoder_attention_heads": 4, "decoder_ffn_dim": 64},
    "llama": _DECODER,
    "gpt_neox": _DECODER,
    "gpt2": {"n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 64},
    "bloom": {"hidden_size": 32, "n_layer": 1, "n_head": 2},
    "xglm": {**_BART, "ffn_dim": 64, "num_layers": 2, "attention_heads": 4},
    "t5": {
        "d_model": 32,
        "d_kv": 8,
        "d_ff": 64,
        "num_layers": 2,
        "num_heads": 4,
        "dropout_rate": 0.0,
        "decoder_start_token_id": 0,
    },
    "mbart": {
        **_BART,
        **{
            f"{side}_{size}": value
            for side in ("encoder", "decoder")
            for size, value in (("layers", 1), ("attention_heads", 4), ("ffn_dim", 64))
        },
    },
}
SEQ2SEQ = ("t5", "mbart")


def config(kind, vocab_size=1000, **changes):
    sizes = deepcopy(SIZES[kind])
    sizes.get("text_config", sizes).update(vocab_size=vocab_size, **changes)
    return transformers.AutoConfig.for_model(kind, **sizes)


def model(kind, seed=0, **changes):
    import torch  # here, so that the quick tests run without it

    torch.set_num_threads(1)  # on tensors this small, more threads only wait for each other
    torch.manual_seed(seed)
    auto = transformers.AutoModelForCausalLM
    if kind in SEQ2SEQ:
        auto = transformers.AutoModelForSeq2SeqLM
    elif "text_config" in SIZES[kind]:
        auto = transformers.AutoModelForImageTextToText
    return auto.from_config(config(kind, **changes))
