"""Both kernels against float64 and mpmath. Without a GPU, Triton's runs in its interpreter."""

import pytest
import torch
from torch.nn.functional import normalize

from exact import exact_log_peak, paper_posterior
from holue_kernels import Prior, choose_kernel, reference, score, vmf

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PRIOR = Prior(sharpness=40.0, unknown_share=0.9, gallery_kappa=900.0)


@pytest.fixture(params=["torch", "triton"])
def run(request):
    if request.param == "triton":
        pytest.importorskip("triton", reason="Triton exists for Linux only")
    kernel = choose_kernel(request.param, DEVICE)

    def run(mu, kappa, prototypes, thresholds, shift, prior=PRIOR):
        tensors = (x.to(DEVICE) for x in (mu, kappa, prototypes, thresholds))
        found = score(*tensors, prior, shift.to(DEVICE), kernel)
        return type(found)(*(x.cpu() for x in found))

    return run


def problem(batch, classes, d, dtype=torch.float32):
    """Probes from far off a class to right on it, with κ from 0.001 to 1e6."""
    torch.manual_seed(batch * classes + d)
    prototypes = normalize(torch.randn(classes, d))
    pull = torch.rand(batch, 1) * prototypes[torch.randint(classes, (batch,))]
    mu = normalize(normalize(torch.randn(batch, d)) + pull)
    thresholds = 0.3 + 0.1 * torch.rand(classes)
    kappa, shift = torch.logspace(-3, 6, batch), 0.1 * torch.rand(batch)
    return mu.to(dtype), kappa, prototypes.to(dtype), thresholds, shift


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize(
    ("batch", "classes", "d"),
    [(1, 1, 64), (33, 1, 384), (7, 4, 768), (10, 5, 64), (32, 64, 384), (35, 65, 64),
     (10, 129, 768), (19, 333, 384), (70, 701, 64), (9, 70, 100)],
)  # fmt: skip
def test_ragged_shapes_match_float64(run, batch, classes, d, dtype):
    inputs = problem(batch, classes, d, dtype)
    mu, kappa, prototypes, thresholds, shift = (x.double() for x in inputs)
    exact = reference.score(mu, kappa, shift, prototypes, thresholds, PRIOR)
    found = run(*inputs)

    assert torch.equal(found.classes, exact.classes)
    # A cosine is good to 1e-6; the sharpness (40) and κ_g (900) multiply that.
    for name, rtol, atol in [
        ("cosines", 0, 1e-6),
        ("log_likelihoods", 0, 1e-3),
        ("posteriors", 5e-5, 1e-9),
        ("unknown", 5e-5, 1e-9),
        ("kl1", 5e-5, 1e-5),
        ("kl2", 5e-5, 1e-4),
    ]:
        torch.testing.assert_close(
            getattr(found, name).double(), getattr(exact, name), rtol=rtol, atol=atol, msg=name
        )


@pytest.mark.parametrize(("d", "classes"), [(64, 1), (384, 3), (768, 300)])
def test_equal_thresholds_give_the_papers_formulas(run, d, classes):
    mu, kappa, prototypes, _, _ = problem(10, classes, d)
    threshold, temperature, beta = 0.4, 20, 0.5
    root = vmf.gallery_kappa(threshold, classes, beta, d)
    prior = Prior(root / temperature, beta, root)
    found = run(mu, kappa, prototypes, torch.full((classes,), threshold), torch.zeros(10), prior)

    for row, cosines in enumerate((mu.double() @ prototypes.double().T).tolist()):
        p0, p, kl1, kl2 = paper_posterior(cosines, float(kappa[row]), root, temperature, beta, d)
        assert float(found.unknown[row]) == pytest.approx(p0, rel=5e-5)
        assert found.posteriors[row].tolist() == pytest.approx(sorted(p)[::-1][:5], rel=5e-5)
        assert float(found.kl1[row]) == pytest.approx(kl1, rel=5e-5, abs=1e-5)
        assert float(found.kl2[row]) == pytest.approx(kl2, rel=5e-5, abs=1e-4)
        likelihood = exact_log_peak(root, d) + root * (max(cosines) - 1)
        assert float(found.log_likelihoods[row, 0]) == pytest.approx(likelihood, abs=1e-3)


@pytest.mark.parametrize("kernel", ["torch", "triton"])
def test_a_bias_scores_each_item_as_thresholds_of_its_own_would(kernel, monkeypatch):
    if kernel == "triton":
        pytest.importorskip("triton")
    monkeypatch.setattr(reference, "CELLS", 400)
    monkeypatch.setattr(reference, "ROWS", 8)
    mu, kappa, prototypes, thresholds, shift = problem(20, 150, 64)
    bias = torch.randn(20, 150) / 5
    tensors = (each.to(DEVICE) for each in (mu, kappa, prototypes, thresholds))
    found = score(*tensors, PRIOR, shift.to(DEVICE), kernel, bias.to(DEVICE))
    found = type(found)(*(each.cpu() for each in found))
    for item in range(20):
        row = slice(item, item + 1)
        alone = score(mu[row], kappa[row], prototypes, thresholds - bias[item], PRIOR, shift[row])
        assert torch.equal(found.classes[row], alone.classes)
        torch.testing.assert_close(found.cosines[row], alone.cosines + bias[item, alone.classes])
        torch.testing.assert_close(found.posteriors[row], alone.posteriors, atol=1e-4, rtol=1e-3)
        torch.testing.assert_close(found.kl2[row], alone.kl2, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("cells", [12, 90, 1000])
def test_the_twin_gives_the_same_in_blocks_of_any_size(cells, monkeypatch):
    mu, kappa, prototypes, thresholds, shift = (x.double() for x in problem(10, 333, 64))
    prototypes[[3, 70, 332]], thresholds[[3, 70, 332]] = mu[0], 0.3
    whole = score(mu, kappa, prototypes, thresholds, PRIOR, shift)
    monkeypatch.setattr(reference, "CELLS", cells)
    monkeypatch.setattr(reference, "ROWS", 4)
    found = score(mu, kappa, prototypes, thresholds, PRIOR, shift)
    torch.testing.assert_close(found[1:], whole[1:])
    assert sorted(found.classes[0, :3].tolist()) == [3, 70, 332]
    assert torch.equal(found.classes[1:], whole.classes[1:])


def test_ties_go_to_the_lowest_class_across_tiles(run):
    mu, kappa, prototypes, _, shift = problem(1, 400, 64)
    prototypes[[3, 70, 200, 399]] = mu[0] = torch.eye(64)[0]
    found = run(mu, kappa, prototypes, torch.zeros(400), shift)
    assert found.classes[0, :4].tolist() == [3, 70, 200, 399]


@pytest.mark.parametrize("classes", [5, 192, 193, 1000, 7001, 140_000])
def test_the_best_classes_are_those_of_a_stable_sort(classes):
    torch.manual_seed(classes)
    prototypes = torch.randint(max(classes // 3, 2), (classes, 16)).float()  # many ties
    found = score(torch.eye(16), torch.ones(16), prototypes, torch.zeros(classes), PRIOR)
    expected = prototypes.T.argsort(dim=1, descending=True, stable=True)[:, :5]
    assert torch.equal(found.classes, expected)


def test_a_huge_sharpness_stays_finite(run):
    found = run(*problem(20, 200, 64), prior=Prior(50_000.0, 0.5, 50_000.0))
    assert all(x.isfinite().all() for x in found)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's numpy, on NaN
def test_a_probe_of_nans_is_marked_and_harms_no_other(run):
    mu, *rest = problem(4, 70, 64)
    clean = run(mu, *rest)
    mu[1] = torch.nan
    found = run(mu, *rest)
    assert found.cosines[1, 0].isnan()
    assert 0 <= found.classes.min() <= found.classes.max() < 70
    assert torch.equal(found.kl2[[0, 2, 3]], clean.kl2[[0, 2, 3]])


def test_an_empty_batch(run):
    assert run(*problem(0, 9, 64)).cosines.shape == (0, 5)


def test_mismatched_shapes_are_refused(run):
    mu, kappa, prototypes, thresholds, shift = problem(3, 9, 64)
    with pytest.raises(ValueError, match="a threshold for each"):
        run(mu, kappa, prototypes, thresholds[:-1], shift)
    with pytest.raises(ValueError, match="dimension"):
        run(mu[:, :32], kappa, prototypes, thresholds, shift)


def test_auto_means_triton_on_cuda_and_torch_on_a_cpu():
    pytest.importorskip("triton", reason="Triton exists for Linux only")
    assert (choose_kernel("auto", "cuda"), choose_kernel("auto", "cpu")) == ("triton", "torch")


def test_the_start_up_check_tells_a_sound_kernel_from_a_wrong_one(monkeypatch):
    pytest.importorskip("triton", reason="Triton exists for Linux only")
    from holue_kernels import check_triton, fused, reference

    device = "cuda" if torch.cuda.is_available() else "cpu"
    assert check_triton(device) is None
    monkeypatch.setattr(fused, "score", lambda mu, *rest: reference.score(mu.roll(1, 0), *rest))
    assert check_triton(device) == "it disagrees with torch"

    def without_the_bias(*inputs):
        return reference.score(*inputs[:-1])

    monkeypatch.setattr(fused, "score", without_the_bias)
    assert check_triton(device) == "it disagrees with torch"
