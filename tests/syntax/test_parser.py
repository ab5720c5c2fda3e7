from concurrent.futures import ThreadPoolExecutor

import pytest

from quappy.errors import ModelError
from quappy.syntax.parser import parse_expression, parse_model
from quappy.syntax.tree import Blank, Call, Chain, Index, Name, Number, String, Unary, names_in


def bracketed(tree):
    match tree:
        case Number(_, value):
            return f"{value:g}"
        case String(_, value):
            return f"<{value}>"
        case Blank():
            return "_"
        case Name(_, name):
            return name
        case Unary(_, operator, operand):
            return f"({operator}{bracketed(operand)})"
        case Chain(_, [first, *rest], operators):
            return f"({bracketed(first)}{''.join(o + bracketed(x) for o, x in zip(operators, rest, strict=True))})"
        case Index(_, base, keys):
            return f"{bracketed(base)}[{','.join(map(bracketed, keys))}]"
        case Call(_, function, positional, keywords):
            arguments = [*map(bracketed, positional), *(f"{k.name}:{bracketed(value)}" for k, value in keywords)]
            return f"{function.name}({','.join(arguments)})"


def statements(text):
    return [bracketed(s.left) + ("~" if s.tilde else "=") + bracketed(s.right) for s in parse_model(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a + b*x - c/d", "(a+(b*x)-(c/d))"),
        ("-x^2", "(-(x^2))"),
        ("a^b^c", "(a^(b^c))"),
        ("a**-b*c", "((a^(-b))*c)"),
        ("(a + b)*(c)", "((a+b)*c)"),
        ("X %*% w + X @ w", "((X@w)+(X@w))"),
        ("a < 1 | b >= 2 & !c == 3", "((a<1)|((b>=2)&(!(c==3))))"),
        ("a && b || c", "((a&b)|c)"),
        ("x < -1", "(x<(-1))"),
        ("a[g, 'u'][1]", "a[g,<u>][1]"),
        ("f(sd=2, 1, )", "f(1,sd:2)"),
        ("f()", "f()"),
        ("1L + 1e-3 + .5 + 2. + 1E+2", "(1+0.001+0.5+2+100)"),
        ("kcal.per.g + .x + _y + lambda + μ", "(kcal.per.g+.x+_y+lambda+μ)"),
        ("`a # b` + '#'", "(a # b+<#>)"),
        ("a − b – c × d · e ÷ f", "(a-b-(c*d*e/f))"),
        ("xˆ2", "(x^2)"),
        ("1e−3", "0.001"),
        ("a ≤ b & c ≥ d & e ≠ f", "(((a<=b)&(c>=d))&(e!=f))"),
        ("a[“u”, ‘v’, „w“]", "a[<u>,<v>,<w>]"),
    ],
)
def test_expressions(text, expected):
    assert bracketed(parse_expression(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "y ~ f(m, 1)\nm = a + b",
        "y ~ f(m, 1); m <- a + b;",
        "y ~ f(m, 1), m ← a + b,",
        "\n\n# first\ny ~ f(m, 1)  # second\n\n\nm = a + b\n# last",
        "y ~ f(\n  m,  # the mean\n  1\n)\nm = a + b",
        "y ~\n f(m, 1)\nm =\n a +\n\n b",
        "y\n ~ f(m, 1)\nm = a\n  # more\n  + b",
        "y ~ f(m, 1)\rm = a + b",
        "y ~ f(m, 1)\u2028m = a\u200b + b",
        "alist(\n  y ~ f(m, 1),\n  m <- a + b,\n)",
        "list(y ~ f(m, 1)\n m <- a + b) ,",
        "flist <- alist(y ~ f(m, 1), m <- a + b);\n",
    ],
)
def test_where_statements_end(text):
    assert statements(text) == ["y~f(m,1)", "m=(a+b)"]


def test_list_is_also_an_ordinary_name():
    assert statements("list ~ f(map)") == ["list~f(map)"]


def test_spans_point_into_the_original_text():
    (statement,) = parse_model("\ufeffalist(\r\n\tμ <- (a + b)*f(`x y`, k=z[g]) )")
    assert statement.span.text == "μ <- (a + b)*f(`x y`, k=z[g])"
    assert [operand.span.text for operand in statement.right.operands] == ["(a + b)", "f(`x y`, k=z[g])"]
    assert [name.span.text for name in names_in(statement.right)] == ["a", "b", "`x y`", "z", "g"]


def test_a_long_sum_is_flat():
    assert len(parse_expression("+".join(["x"] * 2000)).operands) == 2000


def test_threads_keep_their_own_text():
    texts = [" + ".join([f"name{k}"] * 300) for k in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert [tree.span.text for tree in pool.map(parse_expression, texts)] == texts


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("", "empty"), (" \n", "empty"), ("# a", "empty"), ("a +", "ends after"), (None, "must be text")],
)
def test_bad_expressions(text, complaint):
    with pytest.raises(ModelError, match=complaint):
        parse_expression(text)


@pytest.mark.parametrize("text", ["a = 1", "a ~ b", "a, b", "a\nb", "a;"])
def test_an_expression_is_not_told_how_to_write_statements(text):
    with pytest.raises(ModelError, match="one expression"):
        parse_expression(text)


@pytest.mark.parametrize("model", [None, b"y ~ flat()", ["y ~ flat()"]])
def test_a_model_is_one_string(model):
    with pytest.raises(ModelError, match="must be text"):
        parse_model(model)


def test_a_stray_character_gets_its_own_remedy():
    with pytest.raises(ModelError, match="`backticks`"):
        parse_model("Revenue ($) ~ normal(mu, 1)")


@pytest.mark.parametrize(
    ("text", "left", "condition", "declared"),
    [
        ("y|k==0 ~ f()", "y", "(k==0)", None),
        ("y | a | b & c ~ f()", "y", "(a|(b&c))", None),
        ("(a | b) ~ f()", "(a|b)", None, None),
        ("(a | b) | c ~ f()", "(a|b)", "c", None),
        ("save> vector[N - 1]: a <<- z", "a", None, "vector[N - 1]"),
        ("gq> logit(p) <- z", "logit(p)", None, None),
        ("save > 0 ~ f()", "(save>0)", None, None),
        ("vector[4]:alpha[actor] ~ f()", "alpha[actor]", None, "vector[4]"),
        ("d(H)/d(t) = H", "(d(H)/d(t))", None, None),
    ],
)
def test_the_parts_of_a_left_side(text, left, condition, declared):
    (statement,) = parse_model(text)
    assert bracketed(statement.left) == left
    assert bracketed(statement.condition) == condition
    assert (statement.declaration and statement.declaration.span.text) == declared


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("terms(a + b*c:d)", "terms((a+(b*(c:d))))"),
        ("custom(normal_lpdf(!Y | a + b, 1) - 2*!Y)", "custom((normal_lpdf(!Y,(a+b),1)-(2*!Y)))"),
        ("custom(x) + (!Y - 1)", "(custom(x)+(!(Y-1)))"),
        ("v[, 1]", "v[_,1]"),
    ],
)
def test_forms_from_formulas_and_from_stan(text, tree):
    assert bracketed(parse_expression(text)) == tree


def test_a_whole_number_is_kept_exactly():
    assert parse_expression(str(2**60 + 1)).integer == 2**60 + 1
