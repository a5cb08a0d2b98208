"""Classes of characters, for both RE2 and the `regex` module."""

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"

# A letter of a script that puts spaces between words. RE2 cannot subtract classes, hence the double negative.
SPACED_LETTER = rf"[^\P{{L}}{UNSPACED}]"
