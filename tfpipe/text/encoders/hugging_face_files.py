"""Finding a Hugging Face tokenizer and its settings: in an object, a folder, or on the hub."""

import json
import warnings
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from tfpipe.errors import DataError, import_extra

CONFIG = "tokenizer_config.json"

_TOKENS = ("bos_token", "eos_token", "pad_token", "unk_token", "sep_token", "cls_token", "mask_token")


class Definition(NamedTuple):
    """`rules` is the content of a tokenizer.json, and `settings` what we use of its tokenizer_config.json."""

    rules: str
    settings: dict[str, str]


def is_hugging_face(spec: Any) -> bool:
    if isinstance(spec, str | PathLike):
        name = str(spec)
        return name.startswith("hf:") or name.endswith(".json") or Path(spec, "tokenizer.json").is_file()
    return hasattr(getattr(spec, "backend_tokenizer", spec), "to_str")


def tokenizer_class() -> Any:
    return import_extra("tokenizers", "hf", "A Hugging Face tokenizer").Tokenizer


def find_definition(spec: Any) -> Definition:
    names = (*_TOKENS, "chat_template", "truncation_side")
    if isinstance(spec, str | PathLike):
        rules, given = _from_files(str(spec).removeprefix("hf:"))
    else:
        rules = getattr(spec, "backend_tokenizer", spec).to_str()
        given = {name: getattr(spec, name, None) for name in names}
    return Definition(rules, {name: text for name in names if (text := _text_of(given.get(name)))})


def _from_files(name: str) -> tuple[str, dict[str, Any]]:
    library, path = tokenizer_class(), Path(name).expanduser()
    path = path / "tokenizer.json" if path.is_dir() else path
    is_local = path.suffix == ".json" or path.exists()

    def beside(file: str) -> str:
        """Empty if there is no such file."""
        found = path.with_name(file) if is_local else _downloaded(name, file)
        return found.read_text("utf-8-sig") if found and found.exists() else ""

    try:
        rules = (library.from_file(str(path)) if is_local else library.from_pretrained(name)).to_str()
        settings = json.loads(beside(CONFIG) or "{}")
        return rules, settings | {
            "chat_template": beside("chat_template.jinja") or settings.get("chat_template")
        }
    except Exception as error:  # The library and its hub raise many kinds.
        cause = f"it does not load as a Hugging Face tokenizer ({str(error).splitlines()[0]:.120})"
        raise DataError(name, cause, "Give a tokenizer.json, or hf: and a model's name.") from None


def _downloaded(name: str, file: str) -> Path | None:
    hub = import_extra("huggingface_hub", "hf", "hf:NAME")
    try:
        return Path(hub.hf_hub_download(name, file))
    except hub.errors.LocalEntryNotFoundError as error:
        response = getattr(error.__cause__, "response", None)  # A mirror's plain 404 comes this way too.
        is_absent = getattr(response, "status_code", None) == 404 or hub.try_to_load_from_cache(name, file)
        if not is_absent:
            warnings.warn(
                f"The hub cannot be reached for the {file} of {name}, so its chat template or special "
                "tokens may be missing. Run once online, or give the tokenizer's folder.",
                stacklevel=2,
            )
    except hub.errors.EntryNotFoundError:
        pass
    return None


def _text_of(setting: Any) -> str | None:
    """A token may be saved as an object, and a model may have several templates."""
    if isinstance(setting, list):
        setting = {each["name"]: each["template"] for each in setting}
    return setting.get("content", setting.get("default")) if isinstance(setting, dict) else setting
