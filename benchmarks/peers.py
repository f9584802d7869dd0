"""The libraries that kernelnb is raced against."""

import importlib
import importlib.util

from sklearn import kernel_approximation, svm

from benchmarks import datasets


def optional(module):
    """A peer from the `bench` extra, or None. Toy runs leave those peers out."""
    if datasets.TOY or not importlib.util.find_spec(module.partition(".")[0]):
        return None
    return importlib.import_module(module)


def svm_classes(name):
    modules = {"scikit-learn": svm, "scikit-learn-intelex": optional("sklearnex.svm")}
    return {peer: getattr(each, name) for peer, each in modules.items() if hasattr(each, name)}


def strings_peer(texts, name, **options):
    module = optional("strkernels")
    return {"strkernels": lambda: getattr(module, name)(**options)(texts, texts)} if module else {}


def features(gamma, size):
    """With every row as a landmark, these are the kernel's exact features."""
    return kernel_approximation.Nystroem(gamma=gamma, n_components=size, random_state=0)
