"""Finding a Hugging Face tokenizer and its settings: in an object, a folder, or on the hub."""

import json
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from tfpipe.core.errors import DataError, import_extra

CONFIG = "tokenizer_config.json"
TEMPLATES = ("chat_template", "tool_use_template")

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
    names = (*_TOKENS, *TEMPLATES, "truncation_side")
    if isinstance(spec, str | PathLike):
        rules, given = _from_files(str(spec).removeprefix("hf:"))
    else:
        rules = getattr(spec, "backend_tokenizer", spec).to_str()
        given = {name: getattr(spec, name, None) for name in names}
    if isinstance(templates := given.get("chat_template"), list):
        templates = {each["name"]: each["template"] for each in templates}
    if isinstance(templates, dict):
        given |= dict(zip(TEMPLATES, map(templates.get, ("default", "tool_use")), strict=True))
    texts = {name: it.get("content") if isinstance(it, dict) else it for name, it in given.items()}
    return Definition(rules, {name: text for name in names if (text := texts.get(name))})


def _from_files(name: str) -> tuple[str, dict[str, Any]]:
    library, path = tokenizer_class(), Path(name).expanduser()
    path = path / "tokenizer.json" if path.is_dir() else path
    is_local = path.suffix == ".json" or path.exists()
    model, _, revision = name.partition("@")

    def beside(file: str) -> str:
        """Empty if there is no such file."""
        found = path.parent / file if is_local else _downloaded(model, revision or "main", file)
        return found.read_text("utf-8-sig") if found and found.exists() else ""

    try:
        tokenizer = (
            library.from_file(str(path)) if is_local else library.from_pretrained(model, revision or "main")
        )
        settings = json.loads(beside(CONFIG) or "{}")
        if not settings.get("eos_token"):
            settings |= json.loads(beside("special_tokens_map.json") or "{}")
        if template := beside("chat_template.jinja"):
            for_tools = beside("additional_chat_templates/tool_use.jinja")
            settings["chat_template"] = {"default": template, "tool_use": for_tools}
    except DataError:
        raise
    except Exception as error:  # The library and its hub raise many kinds.
        cause = f"it does not load as a Hugging Face tokenizer ({_first_line(error)})"
        raise DataError(name, cause, "Give a tokenizer.json, or hf: and a model's name.") from None
    return tokenizer.to_str(), settings


def _downloaded(model: str, revision: str, file: str) -> Path | None:
    """None only if the model is known to have no such file."""
    hub = import_extra("huggingface_hub", "hf", "hf:NAME")
    try:
        return Path(hub.hf_hub_download(model, file, revision=revision))
    except Exception as error:
        response = getattr(error.__cause__, "response", None)  # A mirror's plain 404 is only the cause.
        if isinstance(error, hub.errors.LocalEntryNotFoundError):
            is_absent = getattr(response, "status_code", None) == 404
        else:
            is_absent = isinstance(error, hub.errors.EntryNotFoundError)
        if is_absent:
            _note_absence(hub.try_to_load_from_cache(model, "tokenizer.json", revision=revision), file)
        if is_absent or hub.try_to_load_from_cache(model, file, revision=revision) is hub._CACHED_NO_EXIST:
            return None
        cause = f"the hub did not give its {file}, which may hold its template or end token"
        fix = "Try again, or give a folder that save_pretrained wrote."
        raise DataError(model, f"{cause} ({_first_line(error)})", fix) from None


def _note_absence(cached_tokenizer: object, file: str) -> None:
    """Leaves the hub's own mark in its cache, for runs offline. It does not after a mirror's 404."""
    if isinstance(cached_tokenizer, str):
        snapshot = Path(cached_tokenizer).parent
        mark = snapshot.parents[1] / ".no_exist" / snapshot.name / file
        with suppress(OSError):
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:120]
