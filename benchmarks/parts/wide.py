"""FaLKSVC on wide data, with only C given, beside the fastest exact SVM."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.svm import SVC

import localsvm
from benchmarks import wide_cases as wide
from benchmarks.cases import Case, Cases
from benchmarks.measure import THREADS, against, evaluate, in_turns, print_header, print_row, timed
from benchmarks.peers import intelex_svc
from localsvm import FaLKSVC, LocalSVC


def run(cases: Cases, slow: bool) -> None:
    beside_the_exact_svm(cases)
    share_of_matrix_product_rate()
    one_model_on_all_cores()
    sizes()


def beside_the_exact_svm(cases: Cases) -> None:
    if (exact := intelex_svc()) is None:
        return
    print_header(
        "Fit / predict / accuracy",
        *("Case", "C", "FaLKSVC", "intelex SVC"),
        *("Fit, times intelex", "Predict, times intelex", "Accuracy lead"),
    )
    # The case, C, and the targets for fit, prediction and accuracy.
    for load, C, fit, predict, lead in [
        (lambda: wide.blobs(80_000, 50), 1, 15, 2, -0.3),
        (lambda: wide.blobs(20_000, 384), 1, 4, 1, -1.2),
        (wide.fashion_mnist, 10, 8, 5, -0.8),
        (lambda: wide.remarks_as_embeddings(cases), 10, 1, 1, -1),
        (lambda: wide.remarks_as_tfidf(cases), 10, 1, 1, -1),
        (lambda: wide.without_clusters(20_000, 300), 1, 1, 1, -1),
    ]:
        for case in map(Case.as_float32, wide.if_available(load)):
            ours = evaluate(FaLKSVC(C=C, n_jobs=THREADS), case)
            intel = evaluate(exact(C=C, cache_size=4000, n_jobs=THREADS), case)
            print_row(
                *(case.name, C, ours, intel),
                against(intel.fit / ours.fit, fit),
                against(intel.predict / ours.predict, predict),
                against(round(ours.accuracy - intel.accuracy, 2), lead),
            )


def share_of_matrix_product_rate() -> None:
    print_header(
        "Billions of operations a second in `predict`, all of it, with one model on 4,000 rows",
        *("Columns", "FaLKSVC", "NumPy's float32 product", "Share"),
    )
    for width in (50, 384, 784):
        case = wide.blobs(24_000, width)
        train, queries = case.X_train[:4000], case.X_train[4000:]
        model = FaLKSVC(n_neighbors=4000, n_jobs=THREADS).fit(train, case.y_train[:4000])
        support = train[model.support_]
        out = np.empty((len(queries), len(support)), np.float32)
        ours, blas = (
            2 * out.size * width / seconds / 1e9
            for seconds, _ in (
                timed(lambda: model.predict(queries)),  # noqa: B023
                timed(lambda: np.matmul(queries, support.T, out=out)),  # noqa: B023
            )
        )
        print_row(width, f"{ours:.0f}", f"{blas:.0f}", f"{ours / blas:.0%}")


def one_model_on_all_cores() -> None:
    def seconds(case: Case, n_jobs: int) -> float:
        return evaluate(FaLKSVC(cover="exact", n_jobs=n_jobs), case).fit

    print_header("Fitting one global model", "Case", "One thread", "Two threads", "Times as fast")
    for case in wide.blobs(12_000, 384), wide.blobs(50_000, 10), wide.blobs(12_000, 384, 10):
        one, two = in_turns(partial(seconds, case, 1), partial(seconds, case, 2))
        name = f"{case.name}, {len(np.unique(case.y_train))} classes"
        print_row(name, f"{one:.3g} s", f"{two:.3g} s", f"{one / two:.3g}")


def sizes() -> None:
    print_header("Many classes, and very wide sparse rows", "Case", "Ours", "scikit-learn SVC", "")
    case, model = wide.blobs(10_000, 20, 300, 2.5), FaLKSVC(n_jobs=THREADS)
    ours = evaluate(model, case)
    with tempfile.TemporaryDirectory() as folder:
        localsvm.save(model, path := Path(folder, "model"))
        size = against(path.stat().st_size / case.X_train.nbytes, 20, at_most=True)
    print_row(f"{case.name}, 300 classes", ours, evaluate(SVC(), case), f"File / table: {size}")

    case = wide.random_words(2000)
    ours, plain = evaluate(FaLKSVC(n_jobs=THREADS), case), evaluate(SVC(), case)
    print_row(case.name, ours, plain, f"Fit, times SVC: {against(plain.fit / ours.fit, 1)}")

    case = wide.random_words(20_000)
    ours = evaluate(LocalSVC(random_state=0, n_jobs=THREADS), case)
    print_row(f"{case.name}, LocalSVC", ours, "", f"Seconds: {against(ours.fit, 60, at_most=True)}")
