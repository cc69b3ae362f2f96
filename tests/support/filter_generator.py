"""Seeded filters and documents, drawn from small sets of names and values so that they often match."""

import json
import random

NAMES = ["a", "b", "aa", "B", "é", "it's", ""]
NUMBERS = ["0", "-0", "0.0", "1", "1.0", "1.00", "-1", "2", "9", "10", "1e1", "1E+2", "0.5", "-0.5", "1.5", "2.5",
           "0.49", "15e-1", "1e-3", "0.0010", "0e5", "-0.00e-2", "1.250e2", "2147483647", "2147483647.5", "-2147483648",
           "2147483648", "9007199254740992", "9007199254740993", "9223372036854775807.4", "-9223372036854775808.5",
           "123456789012345678901234567890", "123456789012345678901234567890.000000000000000000001", "1e400"]
WORDS = ["", "a", "b", "ab", "aa", "A", "aB", "é", "É", "😀", "a b", "ab ba", "a\nb", "a\n", "a%", "a_b", "a\\b", "it's",
         'say "a"', "a/b", "\t", "\x01\x7f", "\b", "a-1", "]", "٣"]
CASTABLE = ["1", " 10 ", "+2", "-1", "007", "1.5", "1.", ".5", "1e2", "1e", "-", "2147483648", "NaN", "-inf",
            "Infinity", "true", "false", "T", "yes", "of", "o", " on", "0", "null", "[1, 2]"]
LIKE_FRAGMENTS = ["a", "b", "A", "é", "%", "%", "%", "_", "\\%", "\\_", "\\\\", "\\a", " ", "1"]
REGEXP_ATOMS = ["a", "a", "b", "B", "é", ".", ".", "[ab]", "[^a]", "[]a]", "[a-c1]", "[[:alnum:]]", "[^[:digit:]b]",
                "[\\d_]", "[\\D]", "\\d", "\\D", "\\w", "\\W", "\\s", "\\S", "\\n", "\\b", "\\B", "\\.", "\\u00e9",
                "(\\x1F600)", "(a|b)", "(?:ab|1)", "(a*)"]
REGEXP_CONSTRAINTS = ["^", "$", "\\y", "\\Y", "\\m", "\\M", "\\A", "\\Z", "(?=a)", "(?!b)", "(?<=a)", "[[:<:]]"]
COMPARISONS = ["=", "=", "!=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"]


def quote_literal(text):
    return "'" + text.replace("'", "''") + "'"


class Members(list):
    """An object, as pairs: names may repeat."""


class Generator(random.Random):
    """A value is a Members, a list, or a scalar's JSON."""

    def make_string(self, text):
        return json.dumps(text, ensure_ascii=self.random() < 0.3)

    def make_value(self, depth):
        kind = self.randrange(8 if depth else 5)
        if kind == 0:
            return self.choice(["true", "false", "null"])
        if kind <= 2:
            return self.choice(NUMBERS)
        if kind <= 4:
            return self.make_string(self.choice(WORDS if kind == 3 else CASTABLE))
        if kind == 5:
            return [self.make_value(depth - 1) for _ in range(self.randrange(4))]
        return self.make_members(depth, self.randrange(4))

    def make_members(self, depth, count):
        return Members((self.choice(NAMES), self.make_value(depth - 1)) for _ in range(count))

    def serialize_value(self, value):
        space = self.choice(["", "", " ", "\r\n\t"])
        if isinstance(value, Members):
            return "{" + ",".join(f"{self.make_string(name)}{space}:{self.serialize_value(v)}{space}"
                                  for name, v in value) + "}"
        if isinstance(value, list):
            return "[" + space + f"{space},".join(map(self.serialize_value, value)) + "]"
        return value

    def make_event(self):
        """Returns a new body and headers. Expressions that are generated afterwards refer to them."""
        self.body = self.make_members(3, 6) if self.random() < 0.9 else self.make_value(2)
        self.headers = {name: self.choice(WORDS + CASTABLE) for name in self.sample(["a", "c", "aa"], 2)}
        return self.serialize_value(self.body), self.headers

    def make_path(self, last_arrow="->"):
        """Returns a path expression, and the value that it probably selects."""
        is_header = self.random() < 0.1
        steps = ["'Header'" if is_header else "'Body'"]
        value = Members((name, json.dumps(text)) for name, text in self.headers.items()) if is_header else self.body
        while self.random() < (0.1 if isinstance(value, str) else 0.97 if len(steps) == 1 else 0.6):
            if isinstance(value, Members) and value and self.random() < 0.9:
                name, value = self.choice(value)
                steps.append(quote_literal(name))
            elif self.random() < 0.7:
                index = self.randint(-3, 2)
                steps.append(str(index))
                value = value[index] if type(value) is list and -len(value) <= index < len(value) else "0"
            else:
                steps.append(self.choice(["'a'", "'0'", "'missing'"]))
        return "$$" + "".join("->" + step for step in steps[:-1]) + last_arrow + steps[-1], value

    def make_subset(self, value):
        """Returns a shuffled subset of the items of `value`, or occasionally an unrelated value."""
        if self.random() < 0.1:
            return self.make_value(1)
        if isinstance(value, str):
            return value
        items = self.sample(value, self.randint(0, len(value)) if self.random() < 0.5 else len(value))
        if isinstance(value, Members):
            return Members((name, self.make_subset(item)) for name, item in items)
        return [self.make_subset(item) for item in items]

    def make_similar_json(self, value):
        if self.random() < 0.25:
            return f"({self.make_path()[0]})"
        if type(value) is list and value and self.random() < 0.3:
            value = self.choice(value)
        return quote_literal(
            self.serialize_value(self.make_subset(value) if self.random() < 0.7 else self.make_value(1)))

    def make_similar_text(self, value):
        if self.random() < 0.2:
            return self.make_path("->>")[0]
        if isinstance(value, str) and self.random() < 0.5:
            return quote_literal(json.loads(value) if value.startswith('"') else value)
        return quote_literal(self.choice(WORDS + NUMBERS))

    def make_cast(self, *types):
        return f"({self.make_path(self.choice(['->', '->>', '->>']))[0]})::{self.choice(types)}"

    def make_number(self):
        return self.make_cast("int", "integer", "bigint", "numeric", "numeric") + self.choice(["", "", "", "::int"])

    def make_regexp(self):
        def make_term():
            if self.random() < 0.25:
                return self.choice(REGEXP_CONSTRAINTS)
            if self.random() < 0.2:
                return self.choice([".*", ".+", ".*?"]) + make_term()
            return self.choice(REGEXP_ATOMS) + self.choice(["", "", "", "*", "+", "?", "{1,2}", "*?"])
        return "|".join("".join(make_term() for _ in range(self.randint(1, 3))) for _ in range(self.choice([1, 1, 2])))

    def make_comparison(self, left, choose_right):
        if self.random() < 0.75:
            return f"{left} {self.choice(COMPARISONS)} {choose_right()}"
        choices = [choose_right() for _ in range(self.randint(2, 3))] + ["NULL"] * (self.random() < 0.2)
        return f"{left} {self.choice(['IN', 'in', 'NOT IN'])} ({', '.join(choices)})"

    def make_predicate(self):
        (jsonb, json_value), (text, text_value) = self.make_path(), self.make_path("->>")
        like = "".join(self.choices(LIKE_FRAGMENTS, k=self.randint(0, 4)))
        return self.choice([
            lambda: self.make_comparison(jsonb, lambda: self.make_similar_json(json_value)),
            lambda: self.make_comparison(text, lambda: self.make_similar_text(text_value)),
            lambda: self.make_comparison(self.make_number(), lambda: self.choice(NUMBERS)),
            lambda: f"{self.make_number()} {self.choice(COMPARISONS)} {self.make_number()}",
            lambda: self.make_cast("boolean",
                                   "bool") + self.choice(["", " = true", " > false", "::int = 1", " IS FALSE"]),
            lambda: f"{self.choice([jsonb, text])} {self.choice(['IS NULL', 'is not null'])}",
            lambda: f"{jsonb} ? {quote_literal(self.choice(NAMES + WORDS[:5]))}",
            lambda: f"{jsonb} {self.choice(['@>', '@>', '@>', '<@'])} {self.make_similar_json(json_value)}",
            lambda: f"{text} {self.choice(['LIKE', 'ILIKE', 'NOT LIKE', 'not ilike'])} {quote_literal(like)}",
            lambda: f"{text} {self.choice(['~', '~', '~*', '!~', '!~*'])} {quote_literal(self.make_regexp())}",
        ])()

    def make_condition(self, depth):
        """Parentheses are often left out, so that precedence decides."""
        def make_operand():
            return self.choice(["({})", "{}"]).format(self.make_condition(depth - 1))
        if depth == 0:
            return self.make_predicate()
        return self.choice([
            lambda: f"{make_operand()} AND {make_operand()}",
            lambda: f"{make_operand()} or {make_operand()}",
            lambda: f"{make_operand()} OR {make_operand()} and {make_operand()}",
            lambda: f"NOT {make_operand()}",
            lambda: (f"{make_operand()} IS {self.choice(['', 'NOT '])}"
                     f"{self.choice(['TRUE', 'FALSE', 'NULL', 'UNKNOWN'])}"),
            lambda: f"({self.make_condition(depth - 1)}) {self.choice(COMPARISONS)} ({self.make_condition(depth - 1)})",
        ])()

    def make_key(self):
        return self.choice(
            [lambda: self.make_path("->>")[0], lambda: self.make_cast("text"), self.make_number,
             lambda: self.make_cast("boolean"), lambda: self.make_cast("jsonb") + "::text", lambda: "$$::text"])()
