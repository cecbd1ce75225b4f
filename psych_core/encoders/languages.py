"""Detects a corpus's languages, and chooses a text encoder that knows them."""

import functools
from collections import Counter
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from psych_core.config import BERT_CHINESE, MINILM, MULTILINGUAL_MINILM, XLM_ROBERTA

_CERTAIN = 0.9
_SAMPLE_CHARACTERS = 3_000
_SAME_AS = {"wuu": "zh", "yue": "zh", "nn": "no", "ary": "ar", "arz": "ar", "pcm": "en", "zxx": ""}
ONE_LANGUAGE = {MINILM: "en", BERT_CHINESE: "zh"}
# Multilingual MiniLM's makers trained it on these languages. XLM-RoBERTa has about a hundred.
_OF_MULTILINGUAL_MINILM = (
    "ar bg ca cs da de el en es et fa fi fr gl gu he hi hr hu hy id it ja ka ko ku lt lv mk mn mr ms my nl no pl pt ro "
    "ru sk sl sq sr sv th tr uk ur vi zh"
)


@functools.lru_cache(maxsize=4096)  # Choosing the encoder and checking the corpus ask about the same texts.
def language_of(text: str) -> str:
    """Returns a text's language as a code such as `en`, or an empty string if the text is too short to be sure."""
    chances = Counter[str]()
    for language, probability in load_identifier().result().rank(text[:_SAMPLE_CHARACTERS]):
        chances[_SAME_AS.get(language, language)] += probability
    likeliest = chances.most_common(3)
    # Close relatives, such as Croatian and Bosnian, share their probability. Any of them needs the same encoder.
    among_relatives = sum(chance for _, chance in likeliest) >= _CERTAIN and chances["en"] < 0.01
    best_language, best_chance = likeliest[0]
    is_certain = best_chance >= _CERTAIN or among_relatives
    return best_language if is_certain else ""


def languages_of(texts: Sequence[str]) -> list[str]:
    """Returns every language that one of the texts is in, or that a sample of them all together is in."""
    distinct = list(dict.fromkeys(filter(None, texts)))
    if not distinct:
        return []
    together = " ".join(text[:100] for text in distinct[:: max(len(distinct) // 100, 1)])
    return sorted({language_of(text) for text in (*distinct, together)} - {""})


def encoder_for(languages: Collection[str], preferred: str) -> str:
    """Returns the first encoder that knows all of the languages, starting with the preferred one."""
    known = {name: {language} for name, language in ONE_LANGUAGE.items()}
    known[MULTILINGUAL_MINILM] = set(_OF_MULTILINGUAL_MINILM.split())
    for name in (preferred, MINILM, MULTILINGUAL_MINILM):
        if set(languages) <= known.get(name, set()):
            return name
    return XLM_ROBERTA


@functools.cache
def load_identifier() -> Future[LanguageIdentifier]:
    """Begins to unpack the model of languages in a thread. A command calls it early, to overlap that with imports."""
    return ThreadPoolExecutor(1).submit(LanguageIdentifier.from_model_file, MODEL_FILE, norm_probs=True)
