"""Finding the files of a static embedding model, in a directory or on the Hugging Face Hub."""

import hashlib
import os
import re
import sys
from pathlib import Path

from tamis.errors import InputError
from tamis.io.extras import import_extra

_WEIGHTS_FILE, _TOKENIZER_FILE = "model.safetensors", "tokenizer.json"
# The layouts of model2vec and of Sentence Transformers. Nothing else is downloaded or opened.
_SUBDIRECTORIES = ("", "0_StaticEmbedding/")
_CONFIG_FILES = ("config.json", "config_sentence_transformers.json")
_MODEL_FILES = [
    *_CONFIG_FILES,
    *(prefix + name for prefix in _SUBDIRECTORIES for name in (_WEIGHTS_FILE, _TOKENIZER_FILE)),
]
# A larger HF_HUB_ETAG_TIMEOUT, meant as no timeout, can overflow the socket's milliseconds.
_MAX_TIMEOUT_SECONDS = 86_400
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def find_model_directory(name: str) -> Path:
    """Return the directory `name`, or that of the hub model `name`, downloading it if needed."""
    if os.path.isdir(name):
        if not _find_model_files(Path(name)):
            raise InputError(
                f"model {name!r} lacks {_WEIGHTS_FILE}, {_TOKENIZER_FILE} or config.json; "
                "name the directory of a model2vec model"
            )
        return Path(name)
    if not _HUB_NAME.fullmatch(name):
        raise InputError(f"model {name!r} is neither a directory nor a hub name (owner/model)")
    return _find_cached_directory(name) or _download_model(name)


def compute_model_fingerprint(directory: Path) -> str:
    """Return a digest of the weights and the tokenizer in `directory`."""
    digest = hashlib.sha256()
    for path in _find_model_files(directory):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def _find_model_files(directory: Path) -> list[Path]:
    """Return the paths of the weights and the tokenizer, or none if the model is incomplete."""
    if any((directory / name).is_file() for name in _CONFIG_FILES):
        for prefix in _SUBDIRECTORIES:
            paths = [directory / prefix / name for name in (_WEIGHTS_FILE, _TOKENIZER_FILE)]
            if all(path.is_file() for path in paths):
                return paths
    return []


def _find_cached_directory(name: str) -> Path | None:
    """Return the cached snapshot of the hub model `name`, without a network request."""
    cache = Path(import_extra("huggingface_hub.constants", "text").HF_HUB_CACHE)
    repository = cache / f"models--{name.replace('/', '--')}"
    try:
        directory = repository / "snapshots" / (repository / "refs" / "main").read_text().strip()
    except OSError:
        return None
    return directory if _find_model_files(directory) else None


def _download_model(name: str) -> Path:
    hub = import_extra("huggingface_hub", "text")
    constants = import_extra("huggingface_hub.constants", "text")
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    print(f"Downloading the text model {name}. This happens once.", file=sys.stderr)
    try:
        with import_extra("huggingface_hub.utils", "text").disable_progress_bars():
            directory = Path(hub.snapshot_download(name, allow_patterns=_MODEL_FILES))
    except Exception as error:  # The client raises those of several HTTP libraries.
        raise InputError(
            f"cannot download model {name!r} ({type(error).__name__}); check the name and the "
            "network, or give --model a directory that holds the model"
        ) from None
    if not _find_model_files(directory):
        raise InputError(f"model {name!r} is not a model2vec model; name one that is")
    return directory
