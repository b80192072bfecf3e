# Builds some of Linux's BPF selftests from Debian's source package, with no file edited.
# scripts/selftests runs this in the output directory, once for `source` and once for `all`.

HERE := $(dir $(abspath $(lastword $(MAKEFILE_LIST))))
RELEASE := linux-source-6.12
TOOLS := $(RELEASE)/tools
TESTS := $(TOOLS)/testing/selftests/bpf

PROG_TESTS := $(shell grep -v '^\#' $(HERE)prog_tests.txt)
PROG_SOURCES := $(PROG_TESTS:%=$(TESTS)/prog_tests/%.c)
MAP_TESTS := array_map_batch_ops htab_map_batch_ops lpm_trie_map_batch_ops \
	lpm_trie_map_get_next_key map_in_map_batch_ops
HELPERS := btf_helpers cap_helpers cgroup_helpers disasm disasm_helpers jit_disasm_helpers \
	json_writer network_helpers test_loader testing_helpers trace_helpers unpriv_helpers

# The files of one kind that the chosen tests name.
named = $(sort $(shell grep -sohE '\w+\.$(1)' $(PROG_SOURCES)))
SKELETONS := $(call named,l?skel\.h)
OBJECTS := $(call named,bpf\.o) test_map_in_map.bpf.o test_map_in_map_invalid.bpf.o

BPFTOOL := bpftool/bootstrap/bpftool
LIBBPF := bpftool/bootstrap/libbpf
INCLUDES := -I. -I$(TESTS) -I$(LIBBPF)/include
CFLAGS := -w $(INCLUDES) -I$(TOOLS)/lib -I$(TOOLS)/include -I$(TOOLS)/include/uapi \
	-I$(TOOLS)/arch/x86/include
LDFLAGS := -rdynamic -Wl,--wrap=load_bpf_testmod,--wrap=unload_bpf_testmod
LDLIBS := $(LIBBPF)/libbpf.a -lelf -lz -lcap -lpthread
BPF_FLAGS := -target bpf -mcpu=v3 -O2 -g -w -fms-extensions -fno-strict-aliasing \
	-D__TARGET_ARCH_x86 -DBPF_NO_KFUNC_PROTOTYPES -DENABLE_ATOMICS_TESTS \
	$(INCLUDES) -I$(TOOLS)/include/uapi -idirafter /usr/include/x86_64-linux-gnu

.PHONY: all source
.SECONDARY:
.DELETE_ON_ERROR:
vpath %.c $(HERE) $(TESTS)

all: test_progs test_verifier test_maps test_lru_map test_lpm_map xdp_synproxy $(OBJECTS)

source: unpacked
unpacked: /usr/src/$(RELEASE).tar.xz
	tar -xf $< -I 'xz -T0' $(addprefix $(RELEASE)/,tools scripts kernel/bpf include/uapi)
	touch $@

$(BPFTOOL): unpacked
	mkdir -p bpftool
	$(MAKE) -C $(TOOLS)/bpf/bpftool OUTPUT=$(CURDIR)/bpftool/ EXTRA_CFLAGS='-O0 -g0' bootstrap
	touch $@

vmlinux.h: $(BPFTOOL)
	$(BPFTOOL) btf dump file /sys/kernel/btf/vmlinux format c > $@

%.bpf.o: $(TESTS)/progs/%.c vmlinux.h
	clang-19 $(BPF_FLAGS) -c $< -o $@

%.skel.h: %.bpf.o
	$(BPFTOOL) gen object $*.linked.o $<
	$(BPFTOOL) gen skeleton $*.linked.o name $* > $@

%.lskel.h: %.bpf.o
	$(BPFTOOL) gen object $*.light.o $<
	$(BPFTOOL) gen skeleton -L $*.light.o name $*_lskel > $@

prog_tests/tests.h: $(HERE)prog_tests.txt
	mkdir -p $(@D)
	sed -nE 's/^void (serial_)?test_(\w+)\((void)?\).*/DEFINE_TEST(\2)/p' $(PROG_SOURCES) > $@

map_tests/tests.h:
	mkdir -p $(@D)
	sed -nE 's/^void test_(\w+)\(void\).*/DEFINE_TEST(\1)/p' $(MAP_TESTS:%=$(TESTS)/map_tests/%.c) > $@

verifier/tests.h:
	mkdir -p $(@D)
	(echo '#ifdef FILL_ARRAY'; printf '#include <%s>\n' $(sort $(wildcard $(TESTS)/verifier/*.c)); \
		echo '#endif') > $@

%.o: %.c $(BPFTOOL)
	$(CC) $(CFLAGS) -c $< -o $@

$(PROG_TESTS:%=prog_tests/%.o): | $(SKELETONS) prog_tests/tests.h
$(MAP_TESTS:%=map_tests/%.o) maps_one_by_one.o: map_tests/tests.h
test_progs.o: prog_tests/tests.h
test_verifier.o: verifier/tests.h

test_progs: test_progs.o $(PROG_TESTS:%=prog_tests/%.o) $(HELPERS:=.o)
test_verifier: test_verifier.o cap_helpers.o unpriv_helpers.o
test_maps: maps_one_by_one.o $(MAP_TESTS:%=map_tests/%.o)
test_lru_map: lru_one_by_one.o
test_lpm_map: test_lpm_map.o
test_progs test_verifier test_maps test_lru_map test_lpm_map: testing_helpers.o no_modules.o
	$(CC) $(LDFLAGS) $^ $(LDLIBS) -o $@

# For scripts/app-tests.
xdp_synproxy: xdp_synproxy.o | xdp_synproxy_kern.bpf.o
	$(CC) $^ $(LDLIBS) -o $@
