"""From a transcript in any layout to clean turns: a format gives utterances, which get speakers, roles and cleaning."""
