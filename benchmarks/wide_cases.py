"""Wide data: Gaussian mixtures, images, and one column of real text in two forms."""

import gzip
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from benchmarks.cases import Case, Cases, split

_FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist.
_ENCODER = "Xenova/all-MiniLM-L6-v2"
_EMBEDDINGS = Path.home() / ".cache/localsvm-benchmarks/birds-minilm.npy"


def blobs(n: int, d: int, n_classes: int = 2, spread: float = 1) -> Case:
    """Unit normal noise around 20 or more centres, each of one class. 2,000 more rows test."""
    rng, n_centers = np.random.default_rng(0), max(n_classes, 20)
    centers = rng.normal(0, spread * np.sqrt(8 / d), (n_centers, d))
    drawn = rng.integers(n_centers, size=n + 2000)
    X, y = (centers[drawn] + rng.normal(size=(n + 2000, d))).astype(np.float32), drawn % n_classes
    return Case(f"blobs, {n:,} × {d}", X[:n], y[:n], X[n:], y[n:])


def without_clusters(n: int, d: int) -> Case:
    """One normal cloud, whose class is a noisy linear function: the worst case for local models."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n + 2000, d))
    y = X @ rng.normal(size=d) / np.sqrt(d) + rng.normal(0, 0.3, len(X)) > 0
    return Case(f"One cloud, {n:,} × {d}", X[:n], y[:n], X[n:], y[n:])


def fashion_mnist() -> Case:
    def read(name: str, header: int) -> np.ndarray:
        content = gzip.decompress((_FASHION / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    parts = []
    for part in ("train", "t10k"):
        images = read(f"{part}-images-idx3", 16).reshape(-1, 784) / np.float32(255)
        parts += [images, read(f"{part}-labels-idx1", 8)]
    return Case("Fashion-MNIST", *parts)


def _remarks(cases: Cases) -> Case:
    """Reports of bird strikes, and whether each had an effect on the flight."""
    table = pd.read_csv(cases.folder / "tables/birds.csv.gz").dropna(subset=["remarks", "effect"])
    return split("birds", table[["remarks"]].assign(**{"class": table["effect"] != "none"}))


def remarks_as_tfidf(cases: Cases) -> Case:
    case, words = _remarks(cases), TfidfVectorizer()
    train = words.fit_transform(case.X_train["remarks"])
    test = words.transform(case.X_test["remarks"])
    return Case(
        f"TF-IDF, {train.shape[0]:,} × {train.shape[1]:,}", train, case.y_train, test, case.y_test
    )


def remarks_as_embeddings(cases: Cases) -> Case:
    case = _remarks(cases)
    if not _EMBEDDINGS.exists():
        vectors = _embed([*case.X_train["remarks"], *case.X_test["remarks"]])
        _EMBEDDINGS.parent.mkdir(parents=True, exist_ok=True)
        np.save(_EMBEDDINGS, vectors)
    train, test = np.split(np.load(_EMBEDDINGS), [len(case.y_train)])
    return Case(f"Embeddings, {len(train):,} × 384", train, case.y_train, test, case.y_test)


def _embed(texts: list[str]) -> np.ndarray:
    """The mean of each text's token vectors, at unit length."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(_ENCODER, "tokenizer.json"))
    tokenizer.enable_padding()
    session = InferenceSession(hf_hub_download(_ENCODER, "onnx/model.onnx"))
    # Texts of like length share a batch, which saves most of the padding.
    order, vectors = np.argsort(list(map(len, texts))), np.empty((len(texts), 384), np.float32)
    for batch in gen_batches(len(texts), 64):
        encoded = tokenizer.encode_batch([texts[at] for at in order[batch]])
        ids = np.array([each.ids for each in encoded])
        mask = np.array([each.attention_mask for each in encoded])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        vectors[order[batch]] = (session.run(None, inputs)[0] * mask[:, :, None]).sum(axis=1)
    return normalize(vectors)


def random_words(n: int, width: int = 100_000) -> Case:
    """TF-IDF of made-up texts of 100 words, whose frequencies fall as in a language.

    A tenth of each text's words come from a topic, and the class is the topic's parity.
    """
    rng, total = np.random.default_rng(0), n + 2000
    words = (width ** rng.random((total, 100))).astype(np.int32) - 1
    topics = rng.integers(20, size=total)
    words[:, :10] = (words[:, :10] + 1000 * topics[:, None] + 500) % width
    owners = np.repeat(np.arange(total), 100)
    counts = csr_matrix((np.ones(words.size), (owners, words.ravel())), (total, width))
    X, y = TfidfTransformer().fit_transform(counts), topics % 2
    return Case(f"Made-up TF-IDF, {n:,} × {width:,}", X[:n], y[:n], X[n:], y[n:])


def if_available(load: Callable[[], Case]) -> Iterator[Case]:
    """The case, unless its data cannot be had; then it is skipped aloud."""
    try:
        case = load()
    except OSError as error:
        print(f"Skipping a case: {error}")
    else:
        yield case
