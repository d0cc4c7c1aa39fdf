import weakref

from clipkiln.engine.compare.database import Database


def test_closing_leaves_nothing_of_duckdb_for_a_daemon_thread_to_free_at_exit():
    database = Database()
    results = [read("FROM range(100000)") for read in (database.rows, database.tables)]
    objects = [weakref.ref(database._connection)]
    for result in results:
        next(result)
        objects.append(weakref.ref(result.gi_frame.f_locals["cursor"]))
    database.close()
    assert [alive() for alive in objects] == [None] * 3
