from quappy.syntax import tables


def test_the_stored_tables_are_those_of_the_grammar():
    assert tables.stored()["grammar"] == tables.checksum(), "Run python -m quappy.syntax.tables."
