"""What the names in a header say about their columns."""

import re
from enum import Enum, auto
from itertools import permutations

_NAMES = {
    "source": "source src from head subject origin start sender citing follower parent row u i h s quelle von origen "
    "origem absender début",
    "target": "target dst dest destination tgt trg to tail object end receiver recipient cited followee child col "
    "column v j t o ziel nach destino cible empfänger fin",
    "weight": "weight weights w wt value val score cost distance length strength count rating capacity similarity "
    "combinedscore bookrating ratings stars gewicht poids peso",
    "relation": "relation relationship rel predicate type etype r p",
    "time": "time timestamp ts date datetime year",
    "label": "label labels class category y",
    "split": "split set subset partition",
    "id": "unnamed0",  # pandas' name for a saved index; and any name that is all filler
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
_FILLER = "(?:node|vertex|entity|edge|index|idx|name|id)*"
_CORE = re.compile(f"{_FILLER}(.*?){_FILLER}")

# Kinds of node, the likelier ends of an edge first. People do things, so they are the sources.
_PEOPLE = (
    "user uid customer cust client member reviewer buyer shopper visitor viewer listener reader player student person "
    "author actor employee patient donor investor account voter kunde nutzer benutzer usuario cliente utilisateur"
).split()
_THINGS = (
    "item iid product pid movie film book isbn asin sku stock song track artist album game app anime video article "
    "news business restaurant hotel merchant shop store venue poi course paper post page ad tag repo job recipe joke "
    "question group club team company project event skill playlist session basket order invoice transaction document "
    "doc word term keyword drug compound disease gene protein subreddit forum device place organization "
    "organisation bill produkt artikel producto produit"
).split()
# Whoever stands in one of these relations to a node is of its kind.
_PEERS = re.compile(
    "friend|follow|neighbo|partner|colleague|coworker|spouse|contact|peer|manager|boss|supervisor|reportsto|mentor|"
    "refer|invit|trust|caller|callee|related|similar|other|next|prev|cite|reply|mention|retweet|linked|connect"
)
_OPPONENTS = [set(pair.split("/")) for pair in "winner/loser home/away white/black left/right predator/prey".split()]
_NOUN = re.compile(r"(?:raw|parent(?=asin))?(.{2,}?)(?:ids?|idx|index|name|title|no|nr|number|code|key)*(?:token)?")
_RECBOLE_TYPE = re.compile(r":(float|token)$")
_MANY_COLUMNS = re.compile(r".*(features|feats|embedding|vector|attributes)")
_SAYS_NOTHING = re.compile(r"(\w|col|column|field|var|unnamed)?\d*")  # names that programs give, such as 0, x and V2
_FROM = "source|src|from|origin|start|sender|head|von"
_TO = "target|dst|destination|dest|tgt|to|end|receiver|recipient|tail|nach"


class Kinds(Enum):
    """How many kinds of node the names of an edge's two columns speak of."""

    ONE = auto()  # from, to; user, friend
    TWO = auto()  # user, item
    LIKELY_TWO = auto()  # shop_id, supplier_id
    UNFAMILIAR = auto()  # plant, bee
    UNNAMED = auto()  # V1, V2


def plain(name: str) -> str:
    """A column name without case, spaces or punctuation."""
    return "".join(filter(str.isalnum, name.casefold()))


def role(name: str) -> str | None:
    """What a column of this name holds: "FromNodeId" gives "source", and "node_id" or no name gives "id"."""
    letters = plain(_RECBOLE_TYPE.sub("", name))
    if not letters:
        return None if name else "id"
    core = _CORE.fullmatch(letters)
    return _ROLES.get(core[1]) if core and core[1] else "id"


def spread_over(names: list[str], widths: list[int]) -> list[str]:
    """A header with a name for each value of rows of these `widths`, if its last stands for many, as "features" may."""
    if not names or len(set(widths)) > 1 or widths[0] <= len(names) or not _MANY_COLUMNS.fullmatch(plain(names[-1])):
        return names
    count = widths[0] - len(names) + 1
    return names[:-1] + [f"{names[-1]} ({at + 1} of {count})" for at in range(count)]


def numbered_pair(names: list[str]) -> tuple[int, int] | None:
    """The positions of two names like "gene1" and "gene2", or "user_a" and "user_b"."""
    plains = [plain(name) for name in names]
    for first, name in enumerate(plains):
        partner = name[:-1] + {"1": "2", "a": "b"}.get(name[-1:], "?")
        if name[:-1].isalpha() and partner in plains:
            return first, plains.index(partner)
    return None


def directed_pair(names: list[str]) -> tuple[int, int] | None:
    """The positions of two names like "from_user" and "to_user"."""

    def rests(affixes: str) -> dict[str, int]:
        found = (re.fullmatch(f"(?:{affixes})(.+)|(.+)(?:{affixes})", plain(name)) for name in names)
        return {match[1] or match[2]: at for at, match in enumerate(found) if match}

    sources, targets = rests(_FROM), rests(_TO)
    pairs = [(r, r) for r in sources if r in targets and role(r) in (None, "id")]
    pairs += [(one, other) for one in sources for other in targets if names_nodes(one) and names_nodes(other)]
    return next(((sources[one], targets[other]) for one, other in pairs), None)


def pair_of_nouns(names: list[str]) -> tuple[int, int] | None:
    """The positions of two names like "userId" and "movieId", or "person" and "friend"."""
    nouns = [_noun(name) for name in names]
    people, things = ([nouns.index(noun) for noun in known if noun in nouns] for known in (_PEOPLE, _THINGS))
    peers = [at for at, noun in enumerate(nouns[:3]) if _PEERS.search(noun) and not re.search("count|num|s$", noun)]
    if people and things and not peers:
        pair = people[0], things[0]
    elif len(known := sorted(people + things + peers)) == 2:
        pair = known[0], known[1]
    elif known == peers == [1] and names[0] and role(names[0]) == "id":  # id, friend_id
        pair = 0, 1
    else:
        return None
    # A column with an unfamiliar name that comes before them may be an end itself.
    unfamiliar = [at for at in range(max(pair)) if at not in people + things + peers and not role(names[at])]
    return None if len(unfamiliar) == 1 and unfamiliar[0] < 2 and len(names) < 4 else pair


def kinds_named(source: str, target: str) -> Kinds:
    one, other = nouns = _noun_of_end(source), _noun_of_end(target)
    known = set(nouns).intersection(_PEOPLE + _THINGS)
    if nouns == ("u", "i") or (len(known) == 2 and not known.issubset(_PEOPLE)):
        return Kinds.TWO
    roles = {role(source), role(target)}
    if roles != {"source", "target"} and all(map(_SAYS_NOTHING.fullmatch, nouns)):
        return Kinds.UNNAMED
    is_pair = any(numbered_pair([a, b]) or directed_pair([a, b]) for a, b in permutations((source, target)))
    is_pair |= set(nouns) in _OPPONENTS
    is_pair |= any(one.endswith(noun) and other.endswith(noun) for noun in _PEOPLE + _THINGS if len(noun) > 3)
    is_directed = not known and not roles.isdisjoint({"source", "target", "id"})
    if is_pair or is_directed or one in other or other in one or any(map(_PEERS.search, nouns)):
        return Kinds.ONE
    return Kinds.LIKELY_TWO if known or all(plain(n).endswith("id") for n in (source, target)) else Kinds.UNFAMILIAR


def names_both_ends(names: list[str]) -> bool:
    by_role = {"source", "target"} <= set(map(role, names))
    by_suffix = sum(bool(re.fullmatch(r"\D+([ _-](?i:id)|[a-z]I[dD])", name)) for name in names) > 1
    return by_role or by_suffix or any(pair(names) for pair in (numbered_pair, directed_pair, pair_of_nouns))


def names_nodes(name: str) -> bool:
    """Whether it is that of a kind of node, as "userId" is."""
    return _noun(name) in _PEOPLE + _THINGS


def speaks_of_peers(name: str) -> bool:
    """Whether it is such as "user_friends", which are users too."""
    return _PEERS.search(plain(name)) is not None


def _noun(name: str) -> str:
    """What a column's ids name: "Movie IDs" gives "movie"."""
    letters = plain(name)
    noun = found[1] if (found := _NOUN.fullmatch(letters)) else letters
    return next((known for known in (letters, noun, noun.removesuffix("s")) if known in _PEOPLE + _THINGS), noun)


def _noun_of_end(name: str) -> str:
    """Also "movie" for "target_movie"."""
    bare = re.sub(f"^(?:{_FROM}|{_TO})", "", plain(name))
    return _noun(bare if names_nodes(bare) else name)
