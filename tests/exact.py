"""The method's formulas in mpmath, sharing no code with the kernels."""

from functools import cache

import mpmath

mpmath.mp.dps = 40


@cache
def exact_log_peak(kappa, d):
    k, half = mpmath.mpf(kappa), mpmath.mpf(d) / 2
    bessel = mpmath.besseli(half - 1, k, maxterms=10**6)
    log_c = (half - 1) * mpmath.log(k) - half * mpmath.log(2 * mpmath.pi) - mpmath.log(bessel)
    return float(log_c + k)


def paper_posterior(cosines, kappa, gallery_kappa, temperature, beta, d):
    """P_0, the P_c, KL1 and KL2 from the likelihoods, as the paper's code tempers them."""
    half = mpmath.mpf(d) / 2
    log_area = mpmath.log(2 * mpmath.pi**half / mpmath.gamma(half))
    log_prior = mpmath.log((1 - beta) / len(cosines))
    log_c = exact_log_peak(gallery_kappa, d) - mpmath.mpf(gallery_kappa)
    known = [log_prior + log_c + gallery_kappa * mpmath.mpf(s) for s in cosines]
    unknown = mpmath.log(beta) - log_area
    total = mpmath.log(sum(mpmath.exp(x / temperature) for x in [unknown, *known]))
    p = [mpmath.exp(x / temperature - total) for x in known]
    p0 = mpmath.exp(unknown / temperature - total)
    kl1 = sum(x * (mpmath.log(x) - log_prior) for x in p)
    kl2 = p0 * (exact_log_peak(kappa, d) - total + (mpmath.mpf(1) / temperature - 1) * unknown)
    return float(p0), [float(x) for x in p], float(kl1), float(kl2)
