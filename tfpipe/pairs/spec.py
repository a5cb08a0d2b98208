"""How pairs of texts are described to the graph, and what Python has of them besides."""

import itertools
import json
from collections.abc import Collection, Mapping

from tfpipe.data.mapping import FieldMapping
from tfpipe.data.records import Specs
from tfpipe.data.spec import TEXT_LISTS, RecordSpec
from tfpipe.files.fields import ALTERNATIVES, PAIR_KEYS, Texts
from tfpipe.pairs.fields import CHAT, TURNS, stored_beside, summary_fields


class PairSpec(RecordSpec):
    """A conversation's turns are the same two texts in another form, which only Python sees."""

    lost_in_a_map = (
        "map cannot change a conversation, whose turns it does not see. Use map_fields on a source."
    )

    @property
    def lists_beside(self) -> Specs:
        return super().lists_beside | {TURNS: TEXT_LISTS, CHAT: TEXT_LISTS}

    def beside(self, values: Mapping[str, object], record: Texts) -> Texts:
        return {} if "abstract" in self.features else stored_beside(values, record["abstract"])

    def outdated_by(self, changed: Collection[str]) -> set[str]:
        turns = {TURNS, CHAT} if any(name in changed for name in PAIR_KEYS) else set()
        return turns | super().outdated_by(changed)

    def map_fields(self, mapping: FieldMapping, record: Texts) -> Texts:
        record = super().map_fields(mapping, record)
        prompts, answers = (name in mapping.fields for name in PAIR_KEYS)
        for name, chosen in ((TURNS, (prompts, answers)), (ALTERNATIVES, (answers,))):
            if name in record and name not in mapping.fields:
                record[name] = list(map(mapping, record[name], itertools.cycle(chosen)))
        if CHAT in record:
            for message in (messages := json.loads(record[CHAT][0])):
                is_chosen = answers if message["role"] == "assistant" else prompts
                message["content"] = mapping(message["content"], is_chosen)
            record[CHAT][0] = json.dumps(messages, ensure_ascii=False)
        return record


PAIRS = PairSpec(texts=summary_fields(target_list="sentences"))
TEXTS = RecordSpec(texts=PAIRS.texts[:1])  # Of records that have no target.
