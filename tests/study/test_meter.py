from recbench.study.meter import cpu_from

X86 = "processor\t: 0\ncpu family\t: {}\nmodel\t\t: {}\nmodel name\t: AMD EPYC\n\nprocessor\t: 1\n"
ARM = "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: {}\n"


def test_processors_that_share_a_name_are_told_apart():
    assert cpu_from(X86.format(26, 2)) == "AMD EPYC (model 26/2)"
    assert cpu_from(X86.format(25, 1)) == "AMD EPYC (model 25/1)"
    assert cpu_from(ARM.format("0xd0c")).endswith("(model 0x41/0xd0c)")
