"""Times `Predictor` against a beam search of one article at a time, with the same model and rules.

    python -m benchmarks.decoding RUN FILE

FILE holds articles as the model's tokenizer expects them, in any format that tfpipe reads.
"""

import argparse
import itertools
import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import tfpipe
from benchmarks.textbook import one_at_a_time
from tfpipe.training.run import Run


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("run", type=Path)
    parser.add_argument("file")
    parser.add_argument("--articles", type=int, default=256)
    parser.add_argument("--beams", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    texts = (record["article"] for record in tfpipe.read(args.file) if record["article"].strip())
    articles = list(itertools.islice(texts, args.articles))
    rules = {name: Run.open(args.run).decoding.get(name, 0) for name in ("min_length", "no_repeat_ngram")}
    trained = tfpipe.Predictor.load(args.run)
    predictor = tfpipe.Predictor(trained.model, trained.task, beams=args.beams, detokenize=False, **rules)
    single = one_at_a_time(trained.model, trained.task, args.beams, *rules.values())
    sides: dict[str, Callable[[list[str]], list[str]]] = {
        "one at a time": lambda articles: list(map(single, articles)),
        "tfpipe": predictor,
    }
    speeds: dict[str, list[float]] = {name: [] for name in sides}
    summaries = {name: summarize(articles[:2]) for name, summarize in sides.items()}  # Untimed: it traces.
    for _, (name, summarize) in itertools.product(range(args.rounds), sides.items()):
        started = time.perf_counter()
        summaries[name] = summarize(articles)
        speeds[name].append(len(articles) / (time.perf_counter() - started))
    theirs, ours = map(statistics.median, speeds.values())
    same = statistics.mean(map(str.__eq__, *summaries.values()))
    print(json.dumps({"articles_per_second": speeds, "speed": ours / theirs, "same_summaries": same}))


if __name__ == "__main__":
    main()
