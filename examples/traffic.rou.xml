<!-- Straight on and left from each side. North and south are busy first, then east and west. -->
<routes>
    <flow id="ns0" from="n_t" to="t_s" begin="0" end="900" probability="0.12" departLane="best" departSpeed="max"/>
    <flow id="ne0" from="n_t" to="t_e" begin="0" end="900" probability="0.04" departLane="best" departSpeed="max"/>
    <flow id="sn0" from="s_t" to="t_n" begin="0" end="900" probability="0.12" departLane="best" departSpeed="max"/>
    <flow id="sw0" from="s_t" to="t_w" begin="0" end="900" probability="0.04" departLane="best" departSpeed="max"/>
    <flow id="ew0" from="e_t" to="t_w" begin="0" end="900" probability="0.04" departLane="best" departSpeed="max"/>
    <flow id="es0" from="e_t" to="t_s" begin="0" end="900" probability="0.015" departLane="best" departSpeed="max"/>
    <flow id="we0" from="w_t" to="t_e" begin="0" end="900" probability="0.04" departLane="best" departSpeed="max"/>
    <flow id="wn0" from="w_t" to="t_n" begin="0" end="900" probability="0.015" departLane="best" departSpeed="max"/>
    <flow id="ns1" from="n_t" to="t_s" begin="900" end="1800" probability="0.04" departLane="best" departSpeed="max"/>
    <flow id="ne1" from="n_t" to="t_e" begin="900" end="1800" probability="0.015" departLane="best" departSpeed="max"/>
    <flow id="sn1" from="s_t" to="t_n" begin="900" end="1800" probability="0.04" departLane="best" departSpeed="max"/>
    <flow id="sw1" from="s_t" to="t_w" begin="900" end="1800" probability="0.015" departLane="best" departSpeed="max"/>
    <flow id="ew1" from="e_t" to="t_w" begin="900" end="1800" probability="0.12" departLane="best" departSpeed="max"/>
    <flow id="es1" from="e_t" to="t_s" begin="900" end="1800" probability="0.04" departLane="best" departSpeed="max"/>
    <flow id="we1" from="w_t" to="t_e" begin="900" end="1800" probability="0.12" departLane="best" departSpeed="max"/>
    <flow id="wn1" from="w_t" to="t_n" begin="900" end="1800" probability="0.04" departLane="best" departSpeed="max"/>
</routes>
