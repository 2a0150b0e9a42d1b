"""Every built-in component passes its contract checks, and broken components fail them."""

import numpy as np
import pytest

import partita
from partita_registry.registry import registry

# These datasets read a file or download, and have tests of their own.
BUNDLED = {"iris", "wine", "breast_cancer", "digits", "generated", "factorial"}
NEED_AN_EXTRA = {"dec", "idec", "sentence"}  # Their own tests run their checks.
WITHOUT_REQUIRED_OPTIONS = [
    component
    for component, _, is_built_in in registry.list_entries()
    if is_built_in
    and component.name not in NEED_AN_EXTRA
    and not any(field.is_required() for field in component.model_fields.values())
    and (component.kind != "dataset" or component.name in BUNDLED)
]
VARIANTS = [
    "entropy(hidden_weight=0.2, decay=0.01)",
    "sum(terms=['max_entropy(decay=0.1)', 'ncut', 'db'], weights=[1, 2, 3])",
    "sum(terms=['ch', 'dunn'])",
    "pareto(terms=['db', 'entropy'])",
    "gd(method='plain')",
    "gd(method='momentum')",
    "de(base='rand')",
    "ega(integer_bits=4, fraction_bits=25)",
    "mlp(hidden=[5, 3], activation='relu')",
    "sigmoid_mlp(hidden=[5, 3])",
]
CHECKS = [
    check
    for component in WITHOUT_REQUIRED_OPTIONS + VARIANTS
    for check in partita.contract_checks(component)
]


@pytest.mark.parametrize("check", CHECKS, ids=repr)
def test_built_in_component_passes_check(check):
    check()


class Confidence(partita.Objective):
    direction, needs = "max", "memberships"

    def score(self, prepared, output):
        return (output.memberships**2).sum()


class Nondeterministic(Confidence):
    def score(self, prepared, output):
        return np.random.default_rng().random()


class PermutationSensitive(Confidence):
    def score(self, prepared, output):
        return output.memberships[:, 0].sum()


class WrongBatch(Confidence):
    def score_batch(self, prepared, outputs):
        return super().score_batch(prepared, outputs) * 1.01


class WrongGradient(Confidence):
    def gradient(self, prepared, output):
        return partita.Gradient(self.score(prepared, output), output.memberships)


class RandomSearch(partita.Optimizer):
    def begin(self, space):
        class Search:
            def ask(self):
                return space.draw(10)

            def tell(self, losses, gradients):
                pass

        return Search()


class UsesGlobalRng(partita.Baseline):
    def partition(self, task):
        np.random.rand()  # noqa: NPY002
        return np.zeros(task.data.n_rows, int)


def iter_failed_checks(component):
    for check in partita.contract_checks(component):
        try:
            check()
        except AssertionError:
            yield check.title


@pytest.mark.parametrize(
    ("component", "title"),
    [
        (Nondeterministic, "repeatable"),
        (PermutationSensitive, "unchanged by renumbering clusters"),
        (WrongBatch, "batch equals single"),
        (WrongGradient, "gradient equals finite differences"),
        (RandomSearch, "minimizes the sphere function"),
        (UsesGlobalRng, "repeatable"),
    ],
)
def test_contract_violation_is_detected(component, title):
    assert next(iter_failed_checks(component)) == title
    assert not list(iter_failed_checks(Confidence))


def test_gradient_inconsistent_with_the_loss_is_detected():
    assert "optimizers get the gradient of their loss" in iter_failed_checks(WrongGradient)
