"""Encoder-decoders of a few thousand random weights, and stories for them to learn."""

WORDS = ["<pad>", "</s>", "<unk>", "<s>", "sum", *"abcdefgh"]


def records(count, first=0):
    """An article is one of four letters and some filler. That letter decides the abstract."""
    abstracts = {"a": "a", "b": "b e", "c": "c f g", "d": "d"}
    return [
        {"article": " ".join([letter, *"hgfehgfe"[: n % 9]]), "abstract": abstracts[letter], "id": n}
        for n in range(first, first + count)
        for letter in "abcd"[n % 4]
    ]


def save_model(folder, kind="t5"):
    import tokenizers
    import torch
    import transformers

    rules = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: id for id, word in enumerate(WORDS)}, "<unk>")
    )
    rules.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    frame = "<s> $A </s>" if kind == "bart" else "$A </s>"
    rules.post_processor = tokenizers.processors.TemplateProcessing(
        frame, special_tokens=[("</s>", 1), ("<s>", 3)]
    )
    specials = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>", "bos_token": "<s>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=rules, **specials).save_pretrained(folder)
    shared = {"vocab_size": len(WORDS), "d_model": 16, "pad_token_id": 0, "eos_token_id": 1}
    if kind == "t5":
        sizes = {"d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
        config = transformers.T5Config(**shared, **sizes, decoder_start_token_id=0)
        config.task_specific_params = {"summarization": {"prefix": "sum ", "max_length": 6, "num_beams": 2}}
    else:
        sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
        sides = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
        ids = {"bos_token_id": 3, "decoder_start_token_id": 1, "forced_eos_token_id": 1}
        config = {"bart": transformers.BartConfig, "pegasus": transformers.PegasusConfig}[kind](
            **shared, **sides, **ids, max_position_embeddings=32, init_std=0.3
        )
    torch.manual_seed(0)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    model.generation_config.update(do_sample=kind == "bart", temperature=0.5 if kind == "bart" else None)
    computed = "embed_positions" if kind == "pegasus" else "nothing"
    weights = {name: weight for name, weight in model.state_dict().items() if computed not in name}
    model.save_pretrained(folder, state_dict=weights)
    return folder
