"""FGSD2021's classes: the paper's abbreviation, and the name in the label files."""

XML_NAMES = {
    "Air": "航母",
    "Was": "黄蜂级",
    "Tar": "塔瓦拉级",
    "Aus": "奥斯汀级",
    "Whi": "惠特贝岛级",
    "San": "圣安东尼奥级",
    "New": "新港级",
    "Tic": "提康德罗加级",
    "Bur": "阿利·伯克级",
    "Per": "佩里级",
    "Lew": "刘易斯和克拉克级",
    "Sup": "供应级",
    "Kai": "凯泽级",
    "Hop": "霍普级",
    "Mer": "仁慈级",
    "Fre": "自由级",
    "Ind": "独立级",
    "Ave": "复仇者级",
    "Sub": "潜艇",
    "Oth": "其他",
}
ALSO_OTHER = ("其它", "蓝岭级", "朱姆沃尔特级", "先锋级", "胜利级")
ABBREVIATIONS = {name: short for short, name in XML_NAMES.items()} | dict.fromkeys(ALSO_OTHER, "Oth")
