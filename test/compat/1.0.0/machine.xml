<?xml version="1.0" encoding="UTF-8"?>
<topology version="2.0">
<object type="Machine" os_index="0" cpuset="0xffffffff,0xffffffff" complete_cpuset="0xffffffff,0xffffffff" nodeset="0x0000000f" complete_nodeset="0x0000000f">
<object type="Package" os_index="0" cpuset="0x0000ffff,0x0000ffff" complete_cpuset="0x0000ffff,0x0000ffff" nodeset="0x00000003" complete_nodeset="0x00000003">
<object type="Group" os_index="0" cpuset="0x000000ff,0x000000ff" complete_cpuset="0x000000ff,0x000000ff" nodeset="0x00000001" complete_nodeset="0x00000001">
<object type="NUMANode" os_index="0" cpuset="0x000000ff,0x000000ff" complete_cpuset="0x000000ff,0x000000ff" nodeset="0x00000001" complete_nodeset="0x00000001" local_memory="1073741824"/>
<object type="PCIDev" pci_busid="0000:01:00.0" pci_type="0302 [10de:0000] [10de:0000] 00"/>
<object type="L3Cache" os_index="0" cpuset="0x0000000f,0x0000000f" complete_cpuset="0x0000000f,0x0000000f" nodeset="0x00000001" complete_nodeset="0x00000001" depth="3" cache_type="0">
<object type="Core" os_index="0" cpuset="0x00000001,0x00000001" complete_cpuset="0x00000001,0x00000001" nodeset="0x00000001" complete_nodeset="0x00000001">
<object type="PU" os_index="0" cpuset="0x00000001" complete_cpuset="0x00000001" nodeset="0x00000001" complete_nodeset="0x00000001"/>
<object type="PU" os_index="32" cpuset="0x00000001,0x0" complete_cpuset="0x00000001,0x0" nodeset="0x00000001" complete_nodeset="0x00000001"/>
</object>
<object type="Core" os_index="1" cpuset="0x00000002,0x00000002" complete_cpuset="0x00000002,0x00000002" nodeset="0x00000001" complete_nodeset="0x00000001">
<object type="PU" os_index="1" cpuset="0x00000002" complete_cpuset="0x00000002" nodeset="0x00000001" complete_nodeset="0x00000001"/>
<object type="PU" os_index="33" cpuset="0x00000002,0x0" complete_cpuset="0x00000002,0x0" nodeset="0x00000001" complete_nodeset="0x00000001"/>
</object>
<object type="Core" os_index="2" cpuset="0x00000004,0x00000004" complete_cpuset="0x00000004,0x00000004" nodeset="0x00000001" complete_nodeset="0x00000001">
<object type="PU" os_index="2" cpuset="0x00000004" complete_cpuset="0x00000004" nodeset="0x00000001" complete_nodeset="0x00000001"/>
<object type="PU" os_index="34" cpuset="0x00000004,0x0" complete_cpuset="0x00000004,0x0" nodeset="0x00000001" complete_nodeset="0x00000001"/>
</object>
<object type="Core" os_index="3" cpuset="0x00000008,0x00000008" complete_cpuset="0x00000008,0x00000008" nodeset="0x00000001" complete_nodeset="0x00000001">
<object type="PU" os_index="3" cpuset="0x00000008" complete_cpuset="0x00000008" nodeset="0x00000001" complete_nodeset="0x00000001"/>
<object type="PU" os_index="35" cpuset="0x00000008,0x0" complete_cpuset="0x00000008,0x0" nodeset="0x00000001" complete_nodeset="0x00000001"/>
</object>
</object>
<object type="L3Cache" os_index="1" cpuset="0x000000f0,0x000000f0" complete_cpuset="0x000000f0,0x000000f0" nodeset="0x00000001" complete_nodeset="0x00000001" depth="3" cache_type="0">
<object type="Core" os_index="4" cpuset="0x00000010,0x00000010" complete_cpuset="0x00000010,0x00000010" nodeset="0x00000001" complete_nodeset="0x00000001">
<object type="PU" os_index="4" cpuset="0x00000010" complete_cpuset="0x00000010" nodeset="0x00000001" complete_nodeset="0x00000001"/>
<object type="PU" os_index="36" cpuset="0x00000010,0x0" complete_cpuset="0x00000010,0x0" nodeset="0x00000001" complete_nodeset="0x00000001"/>
</object>
<object type="Core" os_index="5" cpuset="0x00000020,0x00000020" complete_cpuset="0x00000020,0x00000020" nodeset="0x00000001" complete_nodeset="0x00000001">
<object type="PU" os_index="5" cpuset="0x00000020" complete_cpuset="0x00000020" nodeset="0x00000001" complete_nodeset="0x00000001"/>
<object type="PU" os_index="37" cpuset="0x00000020,0x0" complete_cpuset="0x00000020,0x0" nodeset="0x00000001" complete_nodeset="0x00000001"/>
</object>
<object type="Core" os_index="6" cpuset="0x00000040,0x00000040" complete_cpuset="0x00000040,0x00000040" nodeset="0x00000001" complete_nodeset="0x00000001">
<object type="PU" os_index="6" cpuset="0x00000040" complete_cpuset="0x00000040" nodeset="0x00000001" complete_nodeset="0x00000001"/>
<object type="PU" os_index="38" cpuset="0x00000040,0x0" complete_cpuset="0x00000040,0x0" nodeset="0x00000001" complete_nodeset="0x00000001"/>
</object>
<object type="Core" os_index="7" cpuset="0x00000080,0x00000080" complete_cpuset="0x00000080,0x00000080" nodeset="0x00000001" complete_nodeset="0x00000001">
<object type="PU" os_index="7" cpuset="0x00000080" complete_cpuset="0x00000080" nodeset="0x00000001" complete_nodeset="0x00000001"/>
<object type="PU" os_index="39" cpuset="0x00000080,0x0" complete_cpuset="0x00000080,0x0" nodeset="0x00000001" complete_nodeset="0x00000001"/>
</object>
</object>
</object>
<object type="Group" os_index="1" cpuset="0x0000ff00,0x0000ff00" complete_cpuset="0x0000ff00,0x0000ff00" nodeset="0x00000002" complete_nodeset="0x00000002">
<object type="NUMANode" os_index="1" cpuset="0x0000ff00,0x0000ff00" complete_cpuset="0x0000ff00,0x0000ff00" nodeset="0x00000002" complete_nodeset="0x00000002" local_memory="1073741824"/>
<object type="PCIDev" pci_busid="0000:21:00.0" pci_type="0302 [10de:0000] [10de:0000] 00"/>
<object type="L3Cache" os_index="2" cpuset="0x00000f00,0x00000f00" complete_cpuset="0x00000f00,0x00000f00" nodeset="0x00000002" complete_nodeset="0x00000002" depth="3" cache_type="0">
<object type="Core" os_index="8" cpuset="0x00000100,0x00000100" complete_cpuset="0x00000100,0x00000100" nodeset="0x00000002" complete_nodeset="0x00000002">
<object type="PU" os_index="8" cpuset="0x00000100" complete_cpuset="0x00000100" nodeset="0x00000002" complete_nodeset="0x00000002"/>
<object type="PU" os_index="40" cpuset="0x00000100,0x0" complete_cpuset="0x00000100,0x0" nodeset="0x00000002" complete_nodeset="0x00000002"/>
</object>
<object type="Core" os_index="9" cpuset="0x00000200,0x00000200" complete_cpuset="0x00000200,0x00000200" nodeset="0x00000002" complete_nodeset="0x00000002">
<object type="PU" os_index="9" cpuset="0x00000200" complete_cpuset="0x00000200" nodeset="0x00000002" complete_nodeset="0x00000002"/>
<object type="PU" os_index="41" cpuset="0x00000200,0x0" complete_cpuset="0x00000200,0x0" nodeset="0x00000002" complete_nodeset="0x00000002"/>
</object>
<object type="Core" os_index="10" cpuset="0x00000400,0x00000400" complete_cpuset="0x00000400,0x00000400" nodeset="0x00000002" complete_nodeset="0x00000002">
<object type="PU" os_index="10" cpuset="0x00000400" complete_cpuset="0x00000400" nodeset="0x00000002" complete_nodeset="0x00000002"/>
<object type="PU" os_index="42" cpuset="0x00000400,0x0" complete_cpuset="0x00000400,0x0" nodeset="0x00000002" complete_nodeset="0x00000002"/>
</object>
<object type="Core" os_index="11" cpuset="0x00000800,0x00000800" complete_cpuset="0x00000800,0x00000800" nodeset="0x00000002" complete_nodeset="0x00000002">
<object type="PU" os_index="11" cpuset="0x00000800" complete_cpuset="0x00000800" nodeset="0x00000002" complete_nodeset="0x00000002"/>
<object type="PU" os_index="43" cpuset="0x00000800,0x0" complete_cpuset="0x00000800,0x0" nodeset="0x00000002" complete_nodeset="0x00000002"/>
</object>
</object>
<object type="L3Cache" os_index="3" cpuset="0x0000f000,0x0000f000" complete_cpuset="0x0000f000,0x0000f000" nodeset="0x00000002" complete_nodeset="0x00000002" depth="3" cache_type="0">
<object type="Core" os_index="12" cpuset="0x00001000,0x00001000" complete_cpuset="0x00001000,0x00001000" nodeset="0x00000002" complete_nodeset="0x00000002">
<object type="PU" os_index="12" cpuset="0x00001000" complete_cpuset="0x00001000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
<object type="PU" os_index="44" cpuset="0x00001000,0x0" complete_cpuset="0x00001000,0x0" nodeset="0x00000002" complete_nodeset="0x00000002"/>
</object>
<object type="Core" os_index="13" cpuset="0x00002000,0x00002000" complete_cpuset="0x00002000,0x00002000" nodeset="0x00000002" complete_nodeset="0x00000002">
<object type="PU" os_index="13" cpuset="0x00002000" complete_cpuset="0x00002000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
<object type="PU" os_index="45" cpuset="0x00002000,0x0" complete_cpuset="0x00002000,0x0" nodeset="0x00000002" complete_nodeset="0x00000002"/>
</object>
<object type="Core" os_index="14" cpuset="0x00004000,0x00004000" complete_cpuset="0x00004000,0x00004000" nodeset="0x00000002" complete_nodeset="0x00000002">
<object type="PU" os_index="14" cpuset="0x00004000" complete_cpuset="0x00004000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
<object type="PU" os_index="46" cpuset="0x00004000,0x0" complete_cpuset="0x00004000,0x0" nodeset="0x00000002" complete_nodeset="0x00000002"/>
</object>
<object type="Core" os_index="15" cpuset="0x00008000,0x00008000" complete_cpuset="0x00008000,0x00008000" nodeset="0x00000002" complete_nodeset="0x00000002">
<object type="PU" os_index="15" cpuset="0x00008000" complete_cpuset="0x00008000" nodeset="0x00000002" complete_nodeset="0x00000002"/>
<object type="PU" os_index="47" cpuset="0x00008000,0x0" complete_cpuset="0x00008000,0x0" nodeset="0x00000002" complete_nodeset="0x00000002"/>
</object>
</object>
</object>
</object>
<object type="Package" os_index="1" cpuset="0xffff0000,0xffff0000" complete_cpuset="0xffff0000,0xffff0000" nodeset="0x0000000c" complete_nodeset="0x0000000c">
<object type="Group" os_index="2" cpuset="0x00ff0000,0x00ff0000" complete_cpuset="0x00ff0000,0x00ff0000" nodeset="0x00000004" complete_nodeset="0x00000004">
<object type="NUMANode" os_index="2" cpuset="0x00ff0000,0x00ff0000" complete_cpuset="0x00ff0000,0x00ff0000" nodeset="0x00000004" complete_nodeset="0x00000004" local_memory="1073741824"/>
<object type="PCIDev" pci_busid="0000:41:00.0" pci_type="0302 [10de:0000] [10de:0000] 00"/>
<object type="L3Cache" os_index="4" cpuset="0x000f0000,0x000f0000" complete_cpuset="0x000f0000,0x000f0000" nodeset="0x00000004" complete_nodeset="0x00000004" depth="3" cache_type="0">
<object type="Core" os_index="16" cpuset="0x00010000,0x00010000" complete_cpuset="0x00010000,0x00010000" nodeset="0x00000004" complete_nodeset="0x00000004">
<object type="PU" os_index="16" cpuset="0x00010000" complete_cpuset="0x00010000" nodeset="0x00000004" complete_nodeset="0x00000004"/>
<object type="PU" os_index="48" cpuset="0x00010000,0x0" complete_cpuset="0x00010000,0x0" nodeset="0x00000004" complete_nodeset="0x00000004"/>
</object>
<object type="Core" os_index="17" cpuset="0x00020000,0x00020000" complete_cpuset="0x00020000,0x00020000" nodeset="0x00000004" complete_nodeset="0x00000004">
<object type="PU" os_index="17" cpuset="0x00020000" complete_cpuset="0x00020000" nodeset="0x00000004" complete_nodeset="0x00000004"/>
<object type="PU" os_index="49" cpuset="0x00020000,0x0" complete_cpuset="0x00020000,0x0" nodeset="0x00000004" complete_nodeset="0x00000004"/>
</object>
<object type="Core" os_index="18" cpuset="0x00040000,0x00040000" complete_cpuset="0x00040000,0x00040000" nodeset="0x00000004" complete_nodeset="0x00000004">
<object type="PU" os_index="18" cpuset="0x00040000" complete_cpuset="0x00040000" nodeset="0x00000004" complete_nodeset="0x00000004"/>
<object type="PU" os_index="50" cpuset="0x00040000,0x0" complete_cpuset="0x00040000,0x0" nodeset="0x00000004" complete_nodeset="0x00000004"/>
</object>
<object type="Core" os_index="19" cpuset="0x00080000,0x00080000" complete_cpuset="0x00080000,0x00080000" nodeset="0x00000004" complete_nodeset="0x00000004">
<object type="PU" os_index="19" cpuset="0x00080000" complete_cpuset="0x00080000" nodeset="0x00000004" complete_nodeset="0x00000004"/>
<object type="PU" os_index="51" cpuset="0x00080000,0x0" complete_cpuset="0x00080000,0x0" nodeset="0x00000004" complete_nodeset="0x00000004"/>
</object>
</object>
<object type="L3Cache" os_index="5" cpuset="0x00f00000,0x00f00000" complete_cpuset="0x00f00000,0x00f00000" nodeset="0x00000004" complete_nodeset="0x00000004" depth="3" cache_type="0">
<object type="Core" os_index="20" cpuset="0x00100000,0x00100000" complete_cpuset="0x00100000,0x00100000" nodeset="0x00000004" complete_nodeset="0x00000004">
<object type="PU" os_index="20" cpuset="0x00100000" complete_cpuset="0x00100000" nodeset="0x00000004" complete_nodeset="0x00000004"/>
<object type="PU" os_index="52" cpuset="0x00100000,0x0" complete_cpuset="0x00100000,0x0" nodeset="0x00000004" complete_nodeset="0x00000004"/>
</object>
<object type="Core" os_index="21" cpuset="0x00200000,0x00200000" complete_cpuset="0x00200000,0x00200000" nodeset="0x00000004" complete_nodeset="0x00000004">
<object type="PU" os_index="21" cpuset="0x00200000" complete_cpuset="0x00200000" nodeset="0x00000004" complete_nodeset="0x00000004"/>
<object type="PU" os_index="53" cpuset="0x00200000,0x0" complete_cpuset="0x00200000,0x0" nodeset="0x00000004" complete_nodeset="0x00000004"/>
</object>
<object type="Core" os_index="22" cpuset="0x00400000,0x00400000" complete_cpuset="0x00400000,0x00400000" nodeset="0x00000004" complete_nodeset="0x00000004">
<object type="PU" os_index="22" cpuset="0x00400000" complete_cpuset="0x00400000" nodeset="0x00000004" complete_nodeset="0x00000004"/>
<object type="PU" os_index="54" cpuset="0x00400000,0x0" complete_cpuset="0x00400000,0x0" nodeset="0x00000004" complete_nodeset="0x00000004"/>
</object>
<object type="Core" os_index="23" cpuset="0x00800000,0x00800000" complete_cpuset="0x00800000,0x00800000" nodeset="0x00000004" complete_nodeset="0x00000004">
<object type="PU" os_index="23" cpuset="0x00800000" complete_cpuset="0x00800000" nodeset="0x00000004" complete_nodeset="0x00000004"/>
<object type="PU" os_index="55" cpuset="0x00800000,0x0" complete_cpuset="0x00800000,0x0" nodeset="0x00000004" complete_nodeset="0x00000004"/>
</object>
</object>
</object>
<object type="Group" os_index="3" cpuset="0xff000000,0xff000000" complete_cpuset="0xff000000,0xff000000" nodeset="0x00000008" complete_nodeset="0x00000008">
<object type="NUMANode" os_index="3" cpuset="0xff000000,0xff000000" complete_cpuset="0xff000000,0xff000000" nodeset="0x00000008" complete_nodeset="0x00000008" local_memory="1073741824"/>
<object type="PCIDev" pci_busid="0000:61:00.0" pci_type="0302 [10de:0000] [10de:0000] 00"/>
<object type="L3Cache" os_index="6" cpuset="0x0f000000,0x0f000000" complete_cpuset="0x0f000000,0x0f000000" nodeset="0x00000008" complete_nodeset="0x00000008" depth="3" cache_type="0">
<object type="Core" os_index="24" cpuset="0x01000000,0x01000000" complete_cpuset="0x01000000,0x01000000" nodeset="0x00000008" complete_nodeset="0x00000008">
<object type="PU" os_index="24" cpuset="0x01000000" complete_cpuset="0x01000000" nodeset="0x00000008" complete_nodeset="0x00000008"/>
<object type="PU" os_index="56" cpuset="0x01000000,0x0" complete_cpuset="0x01000000,0x0" nodeset="0x00000008" complete_nodeset="0x00000008"/>
</object>
<object type="Core" os_index="25" cpuset="0x02000000,0x02000000" complete_cpuset="0x02000000,0x02000000" nodeset="0x00000008" complete_nodeset="0x00000008">
<object type="PU" os_index="25" cpuset="0x02000000" complete_cpuset="0x02000000" nodeset="0x00000008" complete_nodeset="0x00000008"/>
<object type="PU" os_index="57" cpuset="0x02000000,0x0" complete_cpuset="0x02000000,0x0" nodeset="0x00000008" complete_nodeset="0x00000008"/>
</object>
<object type="Core" os_index="26" cpuset="0x04000000,0x04000000" complete_cpuset="0x04000000,0x04000000" nodeset="0x00000008" complete_nodeset="0x00000008">
<object type="PU" os_index="26" cpuset="0x04000000" complete_cpuset="0x04000000" nodeset="0x00000008" complete_nodeset="0x00000008"/>
<object type="PU" os_index="58" cpuset="0x04000000,0x0" complete_cpuset="0x04000000,0x0" nodeset="0x00000008" complete_nodeset="0x00000008"/>
</object>
<object type="Core" os_index="27" cpuset="0x08000000,0x08000000" complete_cpuset="0x08000000,0x08000000" nodeset="0x00000008" complete_nodeset="0x00000008">
<object type="PU" os_index="27" cpuset="0x08000000" complete_cpuset="0x08000000" nodeset="0x00000008" complete_nodeset="0x00000008"/>
<object type="PU" os_index="59" cpuset="0x08000000,0x0" complete_cpuset="0x08000000,0x0" nodeset="0x00000008" complete_nodeset="0x00000008"/>
</object>
</object>
<object type="L3Cache" os_index="7" cpuset="0xf0000000,0xf0000000" complete_cpuset="0xf0000000,0xf0000000" nodeset="0x00000008" complete_nodeset="0x00000008" depth="3" cache_type="0">
<object type="Core" os_index="28" cpuset="0x10000000,0x10000000" complete_cpuset="0x10000000,0x10000000" nodeset="0x00000008" complete_nodeset="0x00000008">
<object type="PU" os_index="28" cpuset="0x10000000" complete_cpuset="0x10000000" nodeset="0x00000008" complete_nodeset="0x00000008"/>
<object type="PU" os_index="60" cpuset="0x10000000,0x0" complete_cpuset="0x10000000,0x0" nodeset="0x00000008" complete_nodeset="0x00000008"/>
</object>
<object type="Core" os_index="29" cpuset="0x20000000,0x20000000" complete_cpuset="0x20000000,0x20000000" nodeset="0x00000008" complete_nodeset="0x00000008">
<object type="PU" os_index="29" cpuset="0x20000000" complete_cpuset="0x20000000" nodeset="0x00000008" complete_nodeset="0x00000008"/>
<object type="PU" os_index="61" cpuset="0x20000000,0x0" complete_cpuset="0x20000000,0x0" nodeset="0x00000008" complete_nodeset="0x00000008"/>
</object>
<object type="Core" os_index="30" cpuset="0x40000000,0x40000000" complete_cpuset="0x40000000,0x40000000" nodeset="0x00000008" complete_nodeset="0x00000008">
<object type="PU" os_index="30" cpuset="0x40000000" complete_cpuset="0x40000000" nodeset="0x00000008" complete_nodeset="0x00000008"/>
<object type="PU" os_index="62" cpuset="0x40000000,0x0" complete_cpuset="0x40000000,0x0" nodeset="0x00000008" complete_nodeset="0x00000008"/>
</object>
<object type="Core" os_index="31" cpuset="0x80000000,0x80000000" complete_cpuset="0x80000000,0x80000000" nodeset="0x00000008" complete_nodeset="0x00000008">
<object type="PU" os_index="31" cpuset="0x80000000" complete_cpuset="0x80000000" nodeset="0x00000008" complete_nodeset="0x00000008"/>
<object type="PU" os_index="63" cpuset="0x80000000,0x0" complete_cpuset="0x80000000,0x0" nodeset="0x00000008" complete_nodeset="0x00000008"/>
</object>
</object>
</object>
</object>
</object>
<distances2 type="NUMANode" nbobjs="4" kind="5" indexing="os">
<indexes length="8">0 1 2 3 </indexes>
<u64values length="48">10 12 30 30 12 10 30 30 30 30 10 12 30 30 12 10 </u64values>
</distances2>
</topology>
