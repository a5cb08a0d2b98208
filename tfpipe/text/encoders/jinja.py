"""Running a chat template: Jinja in a sandbox, with the names that `transformers` gives it."""

import json
import re
from datetime import date
from typing import Any, NoReturn

from tfpipe.errors import ConfigError, import_extra

_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(?=\s*[-+]?%\})")

_TODAY = date(2024, 7, 26)  # Llama's own default. The real date would give a resumed run other batches.


def compiled(source: str, mark: str) -> Any:
    """The template will write `mark` before and after the content of each `{% generation %}`."""
    sandbox = import_extra("jinja2.sandbox", "hf", "A chat template")
    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters |= {"tojson": _to_json, "marked": lambda text: f"{mark}{text}{mark}"}
    environment.globals |= {"raise_exception": _refuse, "strftime_now": _TODAY.strftime}
    source = _GENERATION_TAG.sub(lambda tag: tag[1] + ("endfilter" if tag[2] else "filter marked"), source)
    try:
        return environment.from_string(source)
    except import_extra("jinja2", "hf", "A chat template").TemplateSyntaxError as error:
        raise ConfigError(f"The chat template is not valid Jinja (line {error.lineno}: {error}).") from None


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)
