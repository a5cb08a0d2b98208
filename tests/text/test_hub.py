"""A tokenizer's other files, from a hub that fails."""

import huggingface_hub
import pytest
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

import tfpipe
from tfpipe.text.encoders import hugging_face_files


@pytest.fixture
def hub(monkeypatch, gpt2):
    """Has GPT-2's tokenizer.json, answers for the other files with `errors[0]`, and notes the revisions."""
    from tokenizers import Tokenizer

    class Hub:
        def __init__(self):
            self.revisions, self.errors = set(), []

        def from_pretrained(self, name, revision):
            self.revisions.add((name, revision))
            return Tokenizer.from_file(str(gpt2))

        def download(self, name, file, revision):
            self.revisions.add((name, revision))
            raise self.errors[0]

    monkeypatch.setattr(hugging_face_files, "tokenizer_class", lambda: made)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", (made := Hub()).download)
    return made


@pytest.mark.parametrize("error", [LocalEntryNotFoundError("offline"), OSError("503")])
def test_a_file_that_may_exist_is_not_done_without(hub, error):
    hub.errors.append(error)
    with pytest.raises(tfpipe.DataError, match=r"the hub did not give its tokenizer_config\.json"):
        tfpipe.Instruct("hf:nobody/nothing", 8)


def test_a_file_that_is_known_to_be_absent_and_a_revision(hub):
    hub.errors.append(EntryNotFoundError("404"))
    assert tfpipe.Instruct("hf:nobody/nothing@v2", 8).eod_id == 50256
    assert hub.revisions == {("nobody/nothing", "v2")}


def test_an_absence_is_remembered_for_a_run_offline(hub, monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    (snapshot := tmp_path / "models--nobody--nothing" / "snapshots" / ("a" * 40)).mkdir(parents=True)
    (snapshot / "tokenizer.json").touch()
    for error in (EntryNotFoundError("404"), LocalEntryNotFoundError("offline")):
        hub.errors[:] = [error]
        assert tfpipe.Instruct(f"hf:nobody/nothing@{snapshot.name}", 8).eod_id == 50256
