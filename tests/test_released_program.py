from tests import released_program


def test_a_program_for_the_first_release_still_runs(tmp_path):
    released_program.main(tmp_path)
