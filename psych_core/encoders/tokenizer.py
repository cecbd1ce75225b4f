"""Loads a checkpoint's tokenizer. Importing transformers takes seconds, so what it builds is cached."""

import contextlib
import importlib.metadata
from collections.abc import Callable

import tokenizers
from etils import epath

from psych_core.encoders.checkpoint import Checkpoint
from psych_core.errors import require
from psych_core.files.writing import write_whole
from psych_core.runtime.cache import cache_entry, digest

# It returns each text's token ids without truncation, and with the special tokens if its second argument is true.
Tokenizer = Callable[[list[str], bool], list[list[int]]]


def tokenizer_of(checkpoint: Checkpoint) -> Tokenizer:
    """Returns a checkpoint's tokenizer, without running any code from the checkpoint."""
    entry = cache_entry("tokenizers", digest([checkpoint.revision, importlib.metadata.version("transformers")]))
    with contextlib.suppress(Exception):  # This is what the library raises for a missing or damaged file.
        stored = tokenizers.Tokenizer.from_file(str(entry))
        return lambda texts, special: [text.ids for text in stored.encode_batch(texts, add_special_tokens=special)]

    import transformers

    built = transformers.AutoTokenizer.from_pretrained(checkpoint.folder, trust_remote_code=False)
    # Without its files transformers builds a tokenizer that reads every word as unknown.
    has_words = len(built) > len(built.all_special_ids)
    require(has_words, f"{checkpoint.field}: {checkpoint.name} has neither tokenizer.json nor a vocabulary.")

    def ids(texts: list[str], special: bool) -> list[list[int]]:
        return list(built(texts, add_special_tokens=special, truncation=False, verbose=False)["input_ids"])

    if built.is_fast and not built.split_special_tokens:
        ids(["a"], False)  # A call turns off any padding and truncation that the checkpoint's file sets.
        write_whole(epath.Path(entry), built.backend_tokenizer.to_str().encode())
    return ids
