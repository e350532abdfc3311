"""The field's reference models, which `shortlist compare` sets against the product."""

from importlib import import_module

from shortlist.models.reference.protocol import Model

# Named by path, so that torch is imported only for a model that needs it.
MODELS = {
    "popular": "counts.Popular",
    "trending": "counts.Trending",
    "repeat": "counts.Repeat",
    "item-knn": "neighbours.ItemKNN",
    "user-knn": "neighbours.UserKNN",
    "p3alpha": "neighbours.P3Alpha",
    "rp3beta": "neighbours.RP3Beta",
    "ease": "linear.EASE",
    "svd": "linear.SVD",
    "funk-svd": "funk.FunkSVD",
    "bpr": "pairwise.BPR",
    "gmf": "ncf.GMF",
    "ncf": "ncf.NCF",
    "neumf": "ncf.NeuMF",
    "gcmc": "gcmc.GCMC",
    "ngcf": "propagation.NGCF",
    "lightgcn": "propagation.LightGCN",
    "kgat": "kgat.KGAT",
    "pinsage": "pinsage.PinSage",
    "gru4rec": "sequential.GRU4Rec",
    "sasrec": "attention.SASRec",
    "bert4rec": "attention.BERT4Rec",
    "youtube-dnn": "sequential.YouTubeDNN",
}


def make_model(name: str) -> Model:
    module, kind = MODELS[name].split(".")
    model: Model = getattr(import_module(f"{__name__}.{module}"), kind)()
    return model
