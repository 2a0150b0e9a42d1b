"""Tunes an optimizer's options, after appendix A of Aldana-Bobadilla et al., Soft Computing, 2019.

Settings are sampled from the options' `domains`. Each setting is one tracked run, to which `trials`
add losses in rounds, on the runner that studies use. `tuner` ranks the settings and evaluates the
best one on held-out problems.
"""

from partita.tuning.tuner import TuningResult, tune

__all__ = ["TuningResult", "tune"]
