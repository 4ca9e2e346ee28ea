import math

import mpmath
import pytest
import torch

from exact import exact_log_peak
from holue_kernels import vmf

KAPPAS = [0.001, 0.1, 10, 100, 383, 1000, 10_000, 1e6]


@pytest.mark.parametrize(("d", "tolerance"), [(16, 2e-4), (64, 1e-6), (384, 1e-8), (768, 1e-8)])
def test_log_peak_matches_mpmath(d, tolerance):
    found = vmf.log_peak(torch.tensor(KAPPAS, dtype=torch.float64), d)
    assert found.tolist() == pytest.approx([exact_log_peak(k, d) for k in KAPPAS], abs=tolerance)


def test_log_peak_keeps_its_digits_in_float32():
    found = vmf.log_peak(torch.tensor(1e6), 384)
    assert float(found) == pytest.approx(exact_log_peak(1e6, 384), abs=1e-3)


def test_no_concentration_is_the_uniform_density():
    flat = vmf.log_peak(torch.zeros(1, dtype=torch.float64), 384)
    assert float(flat) == pytest.approx(-vmf.log_area(384), abs=1e-8)


@pytest.mark.parametrize("kappa", [1, 100, 1000])
def test_mean_cosine_is_the_bessel_ratio(kappa):
    exact = mpmath.besseli(192, kappa) / mpmath.besseli(191, kappa)
    assert float(vmf.mean_cosine(torch.tensor(float(kappa)), 384)) == pytest.approx(exact, abs=1e-5)


@pytest.mark.parametrize("threshold", [0.25, 0.6, 0.99])
def test_gallery_kappa_is_the_larger_root(threshold):
    def class_over_unknown(kappa):
        log_class = math.log(0.5 / 150) + exact_log_peak(kappa, 384) + kappa * (threshold - 1)
        return log_class - math.log(0.5) + vmf.log_area(384)

    kappa = vmf.gallery_kappa(threshold, 150, 0.5, 384)
    assert class_over_unknown(kappa * 0.9999) > 0 > class_over_unknown(kappa * 1.0001)


def test_gallery_kappa_without_a_root_is_the_dimension():
    assert vmf.gallery_kappa(0.05, 150, 0.95, 384) == 384


def test_too_few_dimensions_are_refused():
    with pytest.raises(ValueError, match="at least 16"):
        vmf.log_peak(torch.ones(1), 8)
